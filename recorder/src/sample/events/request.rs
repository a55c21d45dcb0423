//! What to ask the kernel for: the ways of sampling in the order in which they are tried, and the
//! attributes of each.

use perf_event::events::Software;
use perf_event::{Builder, Clock, ReadFormat, SampleBranchFlag, SampleFlag};

use super::names::{CLOCK, NamedEvent};
use crate::sample::{Error, NANOSECONDS_PER_SECOND, Options};

const CLOCK_PERIOD: u64 = 100_000;
const FREQUENCY: u64 = 10_000;
/// Samples with stacks are large, so they are taken this many times less often.
const STACK_PERIOD_FACTOR: u64 = 5;

/// All but x86's segment registers, which a 64-bit kernel refuses.
const USER_REGISTERS: u64 = if cfg!(target_arch = "x86_64") {
    0xff_0fff
} else {
    0x1_ffff_ffff
};

#[derive(Clone)]
pub struct Request {
    pub event: NamedEvent,
    pub rate: Rate,
    pub includes_kernel: bool,
    pub has_branch_stacks: bool,
    pub keeps_stacks: bool,
}

#[derive(Clone, Copy)]
pub enum Rate {
    Period(u64),
    Frequency(u64),
}

/// The fields of `perf_event_attr` that say what a sample holds.
#[derive(Clone, Copy)]
pub struct EventLayout {
    pub sample_type: u64,
    pub branch_sample_type: u64,
    pub user_registers: u64,
}

impl Request {
    /// The best comes first.
    pub fn choices(options: &Options) -> Result<Vec<Self>, Error> {
        let mut choices = Vec::new();
        if options.event.is_none() {
            // The periods are prime, so that they fall in step with no loop.
            for (name, period) in [("branches:u", 100_003), ("cycles:u", 400_009)] {
                choices.push(Self {
                    has_branch_stacks: true,
                    ..Self::new(NamedEvent::parse(name)?, Some(period), options)
                });
            }
            if options.prefers_instructions {
                let event = NamedEvent::parse("instructions:u")?;
                choices.push(Self::new(event, Some(400_009), options));
            }
        }

        let mut event = NamedEvent::parse(options.event.as_deref().unwrap_or(CLOCK))?;
        event.is_user_only |= options.prefers_instructions;
        let period = event.is_clock().then_some(CLOCK_PERIOD);
        let request = Self::new(event, period, options);
        if !request.event.is_user_only {
            choices.push(Self {
                includes_kernel: true,
                ..request.clone()
            });
        }
        if !request.event.needs_kernel() || request.event.is_user_only {
            choices.push(request);
        }
        Ok(choices)
    }

    fn new(event: NamedEvent, period: Option<u64>, options: &Options) -> Self {
        let factor = if options.keeps_stacks {
            STACK_PERIOD_FACTOR
        } else {
            1
        };
        let rate = match (options.frequency.map(u64::from), period) {
            (Some(frequency), _) if event.is_clock() => {
                // The kernel's timer takes no shorter period than 10 µs, but reports the one asked for.
                Rate::Period((NANOSECONDS_PER_SECOND / frequency).max(10_000))
            }
            (Some(frequency), _) => Rate::Frequency(frequency),
            (None, Some(period)) => Rate::Period(period * factor),
            (None, None) => Rate::Frequency(FREQUENCY / factor),
        };
        Self {
            event,
            rate,
            includes_kernel: false,
            has_branch_stacks: false,
            keeps_stacks: options.keeps_stacks,
        }
    }

    pub fn samples(&self, stack_size: u32, core_type: u32) -> Builder<'static> {
        let mut builder = common(Software::DUMMY);
        builder.attrs_mut().type_ = self.event.kind;
        builder.attrs_mut().config = self.event.config | u64::from(core_type) << 32;
        builder
            .exclude_kernel(!self.includes_kernel)
            .sample(SampleFlag::IP);
        match self.rate {
            Rate::Period(period) => builder.sample_period(period),
            Rate::Frequency(frequency) => builder
                .sample_frequency(frequency)
                .sample(SampleFlag::PERIOD),
        };
        if self.has_branch_stacks {
            builder
                .sample(SampleFlag::BRANCH_STACK)
                .branch_sample_type(SampleBranchFlag::ANY | SampleBranchFlag::USER);
        }
        if self.keeps_stacks {
            // The chain of frame pointers reaches stacks that the copy does not, such as a
            // goroutine's. New kernels refuse an ordinary user the kernel's part of it.
            builder
                .sample(SampleFlag::CALLCHAIN | SampleFlag::REGS_USER | SampleFlag::STACK_USER)
                .exclude_callchain_kernel(true)
                .sample_regs_user(USER_REGISTERS)
                .sample_stack_user(stack_size);
        }
        builder
    }

    pub fn layout(&self) -> EventLayout {
        let builder = self.samples(0, 0);
        EventLayout {
            sample_type: builder.attrs().sample_type,
            branch_sample_type: builder.attrs().branch_sample_type,
            user_registers: builder.attrs().sample_regs_user,
        }
    }
}

/// An event that takes no samples, and reports mappings, names and forks. With a buffer of its own,
/// it loses none when samples overflow theirs. Kernels give build ids from 5.12 on.
pub fn changes(with_build_ids: bool) -> Builder<'static> {
    let mut builder = common(Software::DUMMY);
    builder
        .mmap(true)
        .mmap2(true)
        .comm(true)
        .comm_exec(true)
        .task(true)
        .build_id(with_build_ids);
    builder
}

fn common(event: Software) -> Builder<'static> {
    let mut builder = Builder::new(event);
    builder
        .read_format(ReadFormat::empty())
        .sample(SampleFlag::TID | SampleFlag::TIME)
        .sample_id_all(true)
        .inherit(true)
        .exclude_guest(true)
        .clockid(Clock::MONOTONIC);
    builder
}
