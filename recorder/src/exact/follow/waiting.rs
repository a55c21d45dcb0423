//! Waits for the next stop.

use std::time::{Duration, Instant};
use std::{io, thread};

use crate::trace::{Stop, Task};

/// Stops come in bursts, and waking a sleeping core takes longer than answering one.
const EAGER_TIME: Duration = Duration::from_micros(50);
/// A process that outlives the command by less than this is only finishing.
const GRACE: Duration = Duration::from_millis(500);
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Waiter {
    command_end: Option<Instant>,
    has_announced: bool,
    sleep: Duration,
}

impl Waiter {
    pub fn wait(&self) -> io::Result<(Task, Stop)> {
        match poll_eagerly()? {
            Some(event) => Ok(event),
            None => Task::wait_for_any(),
        }
    }

    /// Returns soon, so that the caller can give up.
    pub fn poll(&mut self) -> io::Result<Option<(Task, Stop)>> {
        let event = poll_eagerly()?;
        if event.is_some() {
            self.sleep = Duration::ZERO;
        } else {
            thread::sleep(self.sleep);
            self.sleep = (self.sleep + self.sleep / 4 + EAGER_TIME).min(LONGEST_SLEEP);
        }
        Ok(event)
    }

    /// Counts from when it is first asked.
    pub fn has_lingered(&mut self) -> bool {
        self.command_end.get_or_insert_with(Instant::now).elapsed() > GRACE
    }

    pub fn should_announce(&mut self) -> bool {
        !std::mem::replace(&mut self.has_announced, true)
    }
}

fn poll_eagerly() -> io::Result<Option<(Task, Stop)>> {
    let start = Instant::now();
    loop {
        let event = Task::poll_any()?;
        if event.is_some() || start.elapsed() > EAGER_TIME {
            return Ok(event);
        }
        thread::yield_now();
    }
}
