//! Samples from the kernel's perf events.

mod bursts;
mod cpus;
mod names;
mod open;
mod request;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::process;
use std::sync::LazyLock;
use std::time::Duration;

use self::bursts::Bursts;
pub use self::names::{CLOCK, event_name};
use self::open::{Buffer, OpenEvents};
pub use self::request::EventLayout;
use self::request::{Rate, Request};
use super::pace::Clock;
use super::watch::Activity;
use super::{Error, NANOSECONDS_PER_SECOND, Options, Reader, Source};

const SAMPLE: u32 = 9;
/// A sample starts with its address and its thread. Any other record ends with its time.
const PID_IN_SAMPLE: usize = 8;
const TIME_IN_SAMPLE: usize = 16;
/// Hardware events come at about this period, in nanoseconds, on a busy CPU.
const USUAL_INTERVAL: u64 = 500_000;

pub struct Rings {
    request: Request,
    events: OpenEvents,
    changes: Changes,
    /// `None` unless the rate is ours to choose.
    bursts: Option<Bursts>,
}

/// Each CPU has a buffer of changes, so they have to be put in order.
#[derive(Default)]
struct Changes {
    /// Those that came after [`Self::told_until`].
    held: Vec<Change>,
    told_until: u64,
}

struct Change {
    time: u64,
    kind: u32,
    misc: u16,
    body: Vec<u8>,
}

impl Rings {
    /// `None` if perf events cannot be had, and ptrace can give what was asked for.
    pub fn open(options: &Options, pid: Option<u32>) -> Result<Option<Self>, Error> {
        let mut failure = None;
        for request in Request::choices(options)? {
            match cpus::online().and_then(|cpus| OpenEvents::new(&request, &cpus, pid)) {
                Ok(events) => {
                    return Ok(Some(Self {
                        bursts: (request.event.is_clock() && options.frequency.is_none())
                            .then(Bursts::new),
                        request,
                        events,
                        changes: Changes::default(),
                    }));
                }
                Err(error) => failure = Some((request.event, error)),
            }
        }
        match failure {
            Some((event, error)) if !event.is_clock() => Err(explain(event.name, error)),
            _ => Ok(None),
        }
    }

    pub fn source(&self) -> Source {
        let request = &self.request;
        let covers_cpu_time = request.event.is_clock() && !request.event.is_user_only;
        let modifier = if request.includes_kernel || covers_cpu_time {
            ""
        } else {
            ":u"
        };
        Source {
            event: format!("{}{modifier}", request.event.name),
            period: match request.rate {
                Rate::Period(period) => Some(period),
                Rate::Frequency(_) => None,
            },
            layout: Some(request.layout()),
            covers_cpu_time,
            samples_kernel: request.includes_kernel,
        }
    }

    /// A buffer fills by no more than a quarter meanwhile.
    pub fn longest_sleep(&self) -> Duration {
        let interval = match self.request.rate {
            _ if !self.request.keeps_stacks => USUAL_INTERVAL,
            Rate::Period(period) if self.request.event.is_clock() => period,
            Rate::Period(_) => USUAL_INTERVAL,
            Rate::Frequency(frequency) => NANOSECONDS_PER_SECOND / frequency,
        };
        Duration::from_nanos(interval * self.events.capacity as u64 / 4)
    }

    /// The buffers have just been drained.
    pub fn adapt(&mut self, now: u64, activity: Activity) {
        if let Some(is_on) = self
            .bursts
            .as_mut()
            .and_then(|bursts| bursts.step(now, activity))
        {
            self.events.switch_samples(is_on);
        }
    }

    /// Samples outside the window are dropped.
    pub fn drain(&mut self, reader: &mut dyn Reader, clock: &Clock, window: &Range<u64>) {
        self.changes.tell(&mut self.events.changes, reader, clock);
        let start = self.changes.told_until;
        let weight = self.bursts.as_ref().map_or(1, |bursts| bursts.parts);
        for buffer in &mut self.events.samples {
            while let Some(record) = buffer.ring.next_record() {
                let body = record.to_contiguous();
                let time = time_of(record.ty(), &body, clock);
                if time > self.changes.told_until {
                    self.changes.tell(&mut self.events.changes, reader, clock);
                }
                match record.ty() {
                    _ if !window.contains(&time) => {}
                    SAMPLE if is_our_own(&body) => {}
                    SAMPLE => reader.on_sample(&body, time, weight),
                    kind => reader.on_record(kind, record.misc(), &body, time),
                }
                // One CPU must not keep the others waiting.
                if time > start {
                    break;
                }
            }
        }
    }
}

impl Changes {
    fn tell(&mut self, buffers: &mut [Buffer], reader: &mut dyn Reader, clock: &Clock) {
        self.told_until = clock.now();
        for buffer in buffers {
            while let Some(record) = buffer.ring.next_record() {
                let body = record.to_vec();
                self.held.push(Change {
                    time: time_of(record.ty(), &body, clock),
                    kind: record.ty(),
                    misc: record.misc(),
                    body,
                });
            }
        }
        self.held.sort_by_key(|change| change.time);
        let due = self
            .held
            .partition_point(|change| change.time <= self.told_until);
        for change in self.held.drain(..due) {
            reader.on_record(change.kind, change.misc, &change.body, change.time);
        }
    }
}

fn is_our_own(sample: &[u8]) -> bool {
    static OWN_PID: LazyLock<[u8; 4]> = LazyLock::new(|| process::id().to_ne_bytes());
    sample
        .get(PID_IN_SAMPLE..)
        .is_some_and(|rest| rest.starts_with(&*OWN_PID))
}

fn time_of(kind: u32, body: &[u8], clock: &Clock) -> u64 {
    let bytes = if kind == SAMPLE {
        body.get(TIME_IN_SAMPLE..).and_then(<[u8]>::first_chunk)
    } else {
        body.last_chunk()
    };
    clock.since_start(bytes.copied().map_or(0, u64::from_ne_bytes))
}

fn explain(event: String, error: io::Error) -> Error {
    let is_refused =
        error.kind() == ErrorKind::PermissionDenied || error.raw_os_error() == Some(libc::ENOSYS);
    if is_refused {
        Error::EventRefused(event, error)
    } else {
        Error::UnsupportedEvent(event, error)
    }
}
