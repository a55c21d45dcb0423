//! One counted thread, and how it passes between the program's own state and translated code.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use libc::user_regs_struct;

use super::space::{AddressSpace, Shared};
use super::watched::WatchedCall;
use super::{Next, Session};
use crate::exact::Refusal;
use crate::exact::cache::{Cache, LogEnd, Recovered};
use crate::exact::error::Outcome;
use crate::exact::replay::{Event, Log, Position};
use crate::exact::shared::slot::{self, Slot};
use crate::exact::translate::{EntryKind, Request};
use crate::trace::{Resume, Task};

pub const CODE_SEGMENT_OF_64_BITS: u64 = 0x33;

pub struct CountedThread {
    pub task: Task,
    pub space: Shared<AddressSpace>,
    pub cache: Shared<Cache>,
    pub slot: Arc<Slot>,
    pub log: Log,
    /// Where it goes on logging, once it has been settled.
    log_end: u64,
    pub phase: Phase,
}

#[derive(Clone)]
pub enum Phase {
    /// In translated code, and perhaps in a system call whose end is awaited.
    Translated(Option<WatchedCall>),
    /// The kernel sees the program's own registers, to deliver a signal.
    Delivering(Box<Delivery>),
    /// Its log has been read, and these are the program's registers.
    Settled(Box<user_regs_struct>),
    /// Likewise, and it tries the instruction there itself, to get the fault that is due.
    Faulting,
}

/// What to go back to if no handler runs.
#[derive(Clone)]
pub struct Delivery {
    pub translated: user_regs_struct,
    pub watched: Option<WatchedCall>,
    pub recovered: Recovered,
}

impl CountedThread {
    /// It is settled, and still to be entered.
    pub fn new(
        task: Task,
        space: Shared<AddressSpace>,
        position: Position,
        session: &mut Session,
    ) -> Outcome<Self> {
        let slot = Arc::new(space.borrow_mut().take_slot(task, session)?);
        let cache = space.borrow().cache.clone();
        let log = session
            .replayer
            .open_log(slot.clone(), &cache.borrow().runs, position)?;
        Ok(Self {
            task,
            log_end: slot.chunk_start(0),
            phase: Phase::Settled(Box::new(task.registers()?)),
            space,
            cache,
            slot,
            log,
        })
    }

    pub fn as_before(&self, signal: i32) -> Next {
        let how = match self.phase {
            Phase::Translated(Some(_)) => Resume::UntilSystemCall,
            Phase::Faulting => Resume::OneInstruction,
            _ => Resume::Freely,
        };
        Next(how, signal)
    }

    pub fn recover(&self, registers: user_regs_struct) -> Outcome<Recovered> {
        let recovered = self.cache.borrow().recover(registers, &self.slot);
        Ok(recovered.ok_or(Refusal::AddressesTaken)?)
    }

    /// Answers what translated code has asked for, with the registers that it had then.
    pub fn answer_request(
        &mut self,
        mut registers: user_regs_struct,
        session: &mut Session,
    ) -> Outcome {
        let request = self.cache.borrow().request_at(registers.rip);
        let goes_on_at = match request.ok_or(Refusal::AddressesTaken)? {
            Request::Entry(kind) => self.find_entry(registers, kind, session)?,
            Request::SystemCall(offset) => {
                let watched =
                    self.before_system_call(self.recover(registers)?.registers, session)?;
                self.phase = Phase::Translated(watched);
                Some(self.cache.borrow().address_of(offset))
            }
            Request::Stale(fragment) => {
                self.cache.borrow_mut().unlink_fragment(fragment);
                None
            }
            Request::Refuse(cause) => return Err(cause.into()),
        };
        match goes_on_at {
            Some(address) => {
                registers.rip = address;
                Ok(self.task.set_registers(&registers)?)
            }
            None => self.enter_afresh(registers, session),
        }
    }

    /// `None` if the thread cannot just go on there.
    fn find_entry(
        &mut self,
        registers: user_regs_struct,
        kind: EntryKind,
        session: &mut Session,
    ) -> Outcome<Option<u64>> {
        let target = self.recover(registers)?.registers.rip;
        let space = &mut *self.space.borrow_mut();
        let mut cache = self.cache.borrow_mut();
        if !Rc::ptr_eq(&self.cache, &space.cache) || cache.should_be_replaced() {
            return Ok(None);
        }
        let entry = cache.entry(target, kind, &mut space.code, &mut session.objects)?;
        if kind == EntryKind::Call && entry.is_some() {
            // The code that asked has done the rest of the call.
            return Ok(cache.entry(
                target,
                EntryKind::Jump,
                &mut space.code,
                &mut session.objects,
            )?);
        }
        Ok(entry)
    }

    /// Leaves the code that it is in, for whatever now stands for the same address.
    pub fn enter_afresh(&mut self, registers: user_regs_struct, session: &mut Session) -> Outcome {
        let recovered = self.recover(registers)?;
        self.settle(&recovered, session)?;
        self.enter(recovered.registers, session)
    }

    /// Reads the rest of the log, with what ran of a run that is under way.
    pub fn settle(&mut self, recovered: &Recovered, session: &mut Session) -> Outcome {
        self.phase = Phase::Settled(Box::new(recovered.registers));
        if let Some((address, value)) = recovered.stack_repair {
            // It fails only if the process is dead, or if the stack cannot be written at all.
            self.space
                .borrow()
                .code
                .memory
                .write(address, &value.to_le_bytes())
                .ok();
        }
        self.log_end = match recovered.log {
            LogEnd::InRun(word, is_repeating) => {
                let words = self.words_of_unfinished_run(word, is_repeating, &recovered.registers);
                self.log
                    .read_all(Some(word), &words.ok_or(Refusal::AddressesTaken)?)?
            }
            LogEnd::BetweenRuns(end) => self.log.read_all(
                Some(end),
                &[self.arrival_at(recovered.registers.rip, session)],
            )?,
            LogEnd::Published => self
                .log
                .read_all(None, &[self.arrival_at(recovered.registers.rip, session)])?,
        };
        Ok(())
    }

    /// As [`Self::settle`], after a system call that has replaced the registers.
    pub fn settle_after_system_call(&mut self) -> Outcome {
        self.log_end = self.log.read_all(Some(self.slot.get(slot::LOG) + 4), &[])?;
        Ok(())
    }

    fn words_of_unfinished_run(
        &self,
        word: u64,
        is_repeating: bool,
        registers: &user_regs_struct,
    ) -> Option<Vec<u32>> {
        let logged = self.slot.words(word, word + 12)?;
        let whole = Event::read(&logged[0]);
        let runs = &mut self.cache.borrow_mut().runs;
        let part = runs.part_before(whole, registers.rip, is_repeating)?;
        if !is_repeating {
            return Some(vec![part.word()]);
        }
        let half = |position: usize| u64::from(Event::read(&logged[position]).word());
        // One that will start again has not had its first pass counted.
        let is_unfinished = part.instructions() < whole.instructions();
        let passes =
            (half(2) << 32 | half(1)).saturating_sub(registers.rcx) + u64::from(is_unfinished);
        Some(vec![
            part.word(),
            passes as u32,
            (passes >> 32) as u32,
            0,
            0,
        ])
    }

    fn arrival_at(&self, address: u64, session: &mut Session) -> u32 {
        let code = &mut self.space.borrow_mut().code;
        let function = code.function_at(address, &mut session.objects);
        let runs = &mut self.cache.borrow_mut().runs;
        runs.arrival_at(address, code.place_of(address), function)
            .word()
    }

    /// Has a settled thread go on in translated code, from the program's own registers.
    pub fn enter(&mut self, own: user_regs_struct, session: &mut Session) -> Outcome {
        self.phase = Phase::Settled(Box::new(own));
        if own.cs != CODE_SEGMENT_OF_64_BITS {
            return Err(Refusal::Legacy.into());
        }
        let space = &mut *self.space.borrow_mut();
        space.replace_cache_if_due(self.task, session)?;
        if !Rc::ptr_eq(&self.cache, &space.cache) {
            self.log.turn_to(&space.cache.borrow().runs);
            let old = std::mem::replace(&mut self.cache, space.cache.clone());
            space.leave_cache(old, session)?;
        }

        let entry = self.cache.borrow_mut().entry(
            own.rip,
            EntryKind::Jump,
            &mut space.code,
            &mut session.objects,
        )?;
        let mut registers = user_regs_struct {
            orig_rax: u64::MAX,
            ..own
        };
        if let Some(entry) = entry {
            self.slot.set(slot::OWN_R10, own.r10);
            self.slot.set(slot::OWN_R11, own.r11);
            self.slot.set(slot::IN_SYSTEM_CALL, 0);
            registers.rip = entry;
            registers.r11 = self.log_end - 4;
            registers.gs_base = self.slot.address();
        }
        self.task.set_registers(&registers)?;
        self.phase = if entry.is_some() {
            Phase::Translated(None)
        } else {
            Phase::Faulting
        };
        Ok(())
    }

    /// Settles it wherever it is, and returns the program's registers if there are any.
    fn settle_anywhere(
        &mut self,
        registers: Option<user_regs_struct>,
        session: &mut Session,
    ) -> Outcome<Option<user_regs_struct>> {
        let recovered =
            registers.and_then(|registers| self.cache.borrow().recover(registers, &self.slot));
        match (self.phase.clone(), recovered) {
            (Phase::Settled(own), _) => return Ok(Some(*own)),
            (Phase::Faulting, _) => {}
            (Phase::Delivering(delivery), _) => self.settle(&delivery.recovered, session)?,
            (Phase::Translated(_), Some(recovered)) => {
                self.settle(&recovered, session)?;
                return Ok(Some(recovered.registers));
            }
            _ if self.slot.get(slot::IN_SYSTEM_CALL) != 0 => self.settle_after_system_call()?,
            _ => {
                self.log.read_all(None, &[])?;
                session.lost_threads += 1;
            }
        }
        Ok(registers)
    }

    /// Gives the thread back to the program's own code. It is about to get `signal`.
    pub fn release(mut self, signal: i32, session: &mut Session) -> Outcome {
        let registers = self.task.registers().ok();
        let has_blocked_signals = matches!(self.phase, Phase::Translated(_))
            && registers
                .is_some_and(|registers| self.cache.borrow().has_blocked_signals(&registers));
        let own = match self.settle_anywhere(registers, session) {
            Err(_) if let Phase::Settled(own) = &self.phase => Some(**own),
            outcome => outcome?,
        };
        let task = self.task;
        let mask = self.slot.get(slot::SIGNAL_MASK);
        self.close(session)?;

        if let (Some(translated), Some(own)) = (registers, own) {
            if has_blocked_signals {
                task.set_signal_mask(mask)?;
            }
            if signal != 0 && task.has_faulted()? {
                task.replace_fault_address(translated.rip, own.rip)?;
            }
            task.set_registers(&user_regs_struct { gs_base: 0, ..own })?;
        }
        Ok(())
    }

    /// It has run its last instruction here. Returns whether that was in the scope.
    pub fn finish(
        mut self,
        registers: Option<user_regs_struct>,
        session: &mut Session,
    ) -> Outcome<bool> {
        let settled = self.settle_anywhere(registers, session);
        let is_in_scope = self.log.with_position(|position| position.is_in_scope());
        self.close(session)?;
        settled.map(|_| is_in_scope)
    }

    fn close(self, session: &mut Session) -> Outcome {
        drop(self.log);
        self.space.borrow_mut().leave_cache(self.cache, session)?;
        if Rc::strong_count(&self.space) > 1 {
            return Ok(self.space.borrow_mut().give_back_slot(&self.slot)?);
        }
        if let Some(space) = Rc::into_inner(self.space).map(RefCell::into_inner) {
            session.replayer.close_book(&space.cache.borrow().runs);
        }
        Ok(())
    }
}
