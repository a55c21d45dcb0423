//! What the sampler tells, and to whom. Times are nanoseconds since it started.

use crate::trace::RegisterValues;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
}

/// A thread that stands still for the moment, so that its memory can be read.
pub struct Glimpse {
    pub thread: Thread,
    pub time: u64,
    /// Of a thread that waits, all are 0 but the program counter and the stack pointer.
    pub registers: RegisterValues,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitKind {
    /// In `epoll_wait`, `accept` or the like, until there is work.
    ForEvents,
    /// For a lock or for work, which only the callers' names tell apart.
    Futex,
    Other,
}

/// The reader's number for a stack.
#[derive(Clone, Copy)]
pub enum WaitPlace {
    Stack(u32),
    /// It may turn out to be idle.
    Undecided(u32),
    /// The thread may not be looked at.
    Unknown,
    /// It was ready to run, and every CPU was taken.
    Queue,
}

pub trait Reader {
    /// A perf record other than a sample. They come in order, and before the samples that follow.
    fn on_record(&mut self, kind: u32, misc: u16, body: &[u8], time: u64);

    /// It stands for `weight` periods.
    fn on_sample(&mut self, body: &[u8], time: u64, weight: u64);

    /// For a process that was running already.
    fn read_mappings(&mut self, pid: u32);

    /// `cost` is the CPU time that it stands for.
    fn on_stop(&mut self, glimpse: &Glimpse, is_in_system_call: bool, cost: u64);

    /// `has_stayed` tells, once the stack has been read, whether the thread is still in that wait.
    fn place_of_wait(
        &mut self,
        glimpse: &Glimpse,
        kind: WaitKind,
        has_stayed: &dyn Fn() -> bool,
    ) -> Option<WaitPlace>;

    fn on_wait(&mut self, thread: Thread, place: WaitPlace, start: u64, length: u64);

    /// Time in the kernel that no sample shows.
    fn on_kernel_time(&mut self, thread: Thread, time: u64, cost: u64);

    fn on_name(&mut self, thread: Thread, time: u64, name: &str);
}
