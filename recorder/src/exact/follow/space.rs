//! A counted address space: its own code, the memory that it shares with us, and its cache.

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use super::Session;
use super::watched::watched_calls;
use crate::exact::Refusal;
use crate::exact::cache::Cache;
use crate::exact::code::OwnCode;
use crate::exact::error::{Failure, Outcome};
use crate::exact::shared::slot::Slot;
use crate::exact::shared::{Injector, Regions};
use crate::trace::Task;

pub type Shared<T> = Rc<RefCell<T>>;

pub struct AddressSpace {
    pub code: OwnCode,
    regions: Regions,
    /// A thread may still be in an earlier one, of which nothing is linked.
    pub cache: Shared<Cache>,
    /// Whether it has opened a source of random bytes that is to be replaced.
    pub watches_reads: bool,
}

impl AddressSpace {
    /// `task` is its only thread, and `system_call` the address of such an instruction.
    pub fn create(
        task: Task,
        code: OwnCode,
        system_call: u64,
        session: &mut Session,
    ) -> Outcome<Self> {
        // The shared files need some name, and the stack that the thread is on may be unusable.
        let name = task.auxiliary_value(libc::AT_PLATFORM)?;
        let mut injector = session.injector(task, system_call);
        let mut regions = Regions::create(&mut injector, name)?;
        let area = regions.code.take(&mut injector)?;
        let cache = Cache::new(area, session.options.follows_calls());
        watched_calls(session.options, false).for_each(|number| cache.watch(number));
        Ok(Self {
            code,
            regions,
            cache: Rc::new(RefCell::new(cache)),
            watches_reads: false,
        })
    }

    pub fn take_slot(&mut self, task: Task, session: &mut Session) -> Outcome<Slot> {
        let mut injector = session.injector(task, self.cache.borrow().system_call());
        Ok(Slot::new(self.regions.slots.take(&mut injector)?))
    }

    pub fn give_back_slot(&mut self, slot: &Slot) -> io::Result<()> {
        self.regions.slots.give_back(slot.address())
    }

    pub fn replace_cache_if_due(&mut self, task: Task, session: &mut Session) -> Outcome {
        if !self.cache.borrow().should_be_replaced() {
            return Ok(());
        }
        let mut injector = session.injector(task, self.cache.borrow().system_call());
        let area = self.regions.code.take(&mut injector)?;
        let cache = Cache::new(area, session.options.follows_calls());
        watched_calls(session.options, self.watches_reads).for_each(|number| cache.watch(number));

        self.cache.borrow_mut().unlink(&(0..u64::MAX));
        let old = std::mem::replace(&mut self.cache, Rc::new(RefCell::new(cache)));
        Ok(self.leave_cache(old, session)?)
    }

    /// The last one to leave a cache takes in its counts.
    pub fn leave_cache(&mut self, cache: Shared<Cache>, session: &mut Session) -> io::Result<()> {
        match Rc::into_inner(cache).map(RefCell::into_inner) {
            Some(cache) => {
                session.replayer.close_book(&cache.runs);
                self.regions.code.give_back(cache.address())
            }
            None => Ok(()),
        }
    }

    pub fn forget_code(&mut self, range: &Range<u64>) {
        self.code.forget(range);
        self.cache.borrow_mut().unlink(range);
    }

    pub fn watch_reads(&mut self) {
        self.watches_reads = true;
        self.cache.borrow().watch(libc::SYS_read);
    }
}

pub fn open_code(task: Task) -> Outcome<OwnCode> {
    OwnCode::of(task).map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => Refusal::Unreadable.into(),
        io::ErrorKind::NotFound => Failure::Gone,
        _ => error.into(),
    })
}

impl Session<'_> {
    pub fn injector(&mut self, task: Task, instruction: u64) -> Injector<'_> {
        Injector {
            task,
            instruction,
            postponed: &mut self.postponed,
        }
    }
}
