//! Makes the counted copy of the program's code.
//!
//! Two registers are taken from the program, whose own values lie in the thread's slot until an
//! instruction names them. `r10` is scratch, and `r11` points at the last word of the log. Nothing
//! that is added changes the flags.
//!
//! A label moves the pointer on, and each stretch up to a branch overwrites that word with the run
//! from the label to its own end. So the word that stays tells how far control got:
//!
//! ```text
//! loop:  add rax, [rdi]         loop:  lea r11, [r11 + 4]
//!        js  fail                      mov dword [r11], RUN(add..js)
//!        dec rcx                       add rax, [rdi]
//!        jnz loop                      js  fail
//!                                      mov dword [r11], RUN(add..jnz)
//!                                      dec rcx
//!                                      jnz loop, by an entry that checks for a full log
//! ```

mod assembler;
mod control;
mod discover;
mod encodings;
mod entries;
mod fragment;
mod operands;
mod routines;
mod state;
mod transfers;
mod verify;

use iced_x86::{Encoder, InstructionInfoFactory};
use rustc_hash::FxHashMap;

use self::assembler::Assembler;
pub use self::assembler::distance;
pub use self::discover::Plan;
pub use self::entries::{Entry, EntryKind};
pub use self::fragment::Link;
pub use self::routines::{Routines, SAVED_BY_A_NAP, SAVED_BY_A_STOP, STOP_SIGNAL, fields_of};
pub use self::state::{Mark, State};
use super::Refusal;
use super::shared::{AREA_SIZE, SharedMemory};

// An area starts with a byte for each system call, which is not 0 if the tracer must see it.

/// Each has a code address for every value of a target's low 16 bits.
pub const INDIRECT_TABLE: u32 = 512 << 10;
pub const RETURN_TABLE: u32 = 1024 << 10;
const COLD_CODE: u32 = 2 << 20;
const HOT_CODE: u32 = 80 << 20;

/// Why translated code stops for the tracer.
#[derive(Clone, Copy, Debug)]
pub enum Request {
    /// There is no such entry for its target yet.
    Entry(EntryKind),
    /// With the offset at which the call goes ahead.
    SystemCall(u32),
    /// The code that this fragment was made from has changed.
    Stale(u32),
    Refuse(Refusal),
}

pub struct Translator {
    /// The address of the area in the program.
    base: u64,
    follows_calls: bool,
    hot: Assembler,
    /// What seldom runs is kept out of the way.
    cold: Assembler,
    encoder: Encoder,
    info: InstructionInfoFactory,
    table_misses: [u32; 2],
    /// Those of `r10` and `r11` whose values in the slot are out of date.
    changed: State,
    pub routines: Routines,
    /// By the offset that asks.
    pub requests: FxHashMap<u32, Request>,
}

impl Translator {
    pub fn new(base: u64, follows_calls: bool) -> Self {
        let mut cold = Assembler::new(COLD_CODE);
        let routines = Routines::write(&mut cold);
        let mut translator = Self {
            base,
            table_misses: [0; 2],
            follows_calls,
            hot: Assembler::new(HOT_CODE),
            cold,
            encoder: Encoder::new(64),
            info: InstructionInfoFactory::new(),
            changed: State::empty(),
            requests: FxHashMap::default(),
            routines,
        };
        translator.table_misses =
            [EntryKind::Indirect, EntryKind::Return].map(|kind| translator.add_miss(0, kind));
        translator
    }

    /// Copies what is new into the area.
    pub fn flush(&mut self, area: &SharedMemory) {
        self.cold.flush(area);
        self.hot.flush(area);
    }

    /// It keeps room for the largest fragment, and for unlinking all.
    pub fn is_nearly_full(&self) -> bool {
        self.hot.position() > AREA_SIZE - (8 << 20) || self.cold.position() > HOT_CODE / 2
    }

    /// The program's state at an offset outside the routines.
    pub fn mark_at(&self, offset: u32) -> Option<Mark> {
        if offset < HOT_CODE {
            self.cold.mark_at(offset)
        } else {
            self.hot.mark_at(offset)
        }
    }

    /// Cold code that stops the thread, in the state that the cold assembler has.
    fn ask(&mut self, request: Request) -> u32 {
        let offset = self.cold.position();
        self.requests.insert(offset, request);
        self.routines.write_stop_request(&mut self.cold);
        offset
    }

    /// As [`Self::ask`], in the state of the hot code, with a jump from there.
    fn jump_to_ask(&mut self, request: Request) {
        self.cold.take_state_of(&self.hot);
        let stub = self.ask(request);
        self.hot.jump(stub);
    }
}
