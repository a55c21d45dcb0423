//! Writes one fragment: its labels, the runs from each, and the jumps between them.

use iced_x86::{Code, Instruction, Register};
use rustc_hash::FxHashMap;

use super::assembler::distance;
use super::control::Control;
use super::discover::{Found, Plan};
use super::encodings::*;
use super::state::State;
use super::verify::instructions_per_check;
use super::{Entry, EntryKind, Request, Translator};
use crate::exact::code::OwnCode;
use crate::exact::replay::{Ending, LONGEST_RUN, REPEAT_WORDS, Run, RunBook};
use crate::exact::shared::slot::FULL_ZONE_WORDS;
use crate::exact::{Place, Refusal, Role};

/// After this many words without a check for room, the next jump goes through an entry. The rest
/// of the zone is for what one more run can add.
const MOST_UNCHECKED_WORDS: u32 = FULL_ZONE_WORDS - 16;

/// What the cache must know of a new fragment.
#[derive(Default)]
pub struct Fragment {
    /// Addresses, and their offsets.
    pub labels: Vec<(u64, u32)>,
    pub entries: Vec<Entry>,
    pub links: Vec<Link>,
}

/// A branch that is to lead to an entry.
pub struct Link {
    /// The offset of its distance.
    pub site: u32,
    pub target: u64,
    pub kind: EntryKind,
}

enum Progress {
    /// Nothing runs on to here.
    Unreachable,
    /// A run has ended, and control runs on.
    BetweenRuns,
    /// With the offset of the word that the current stretch logs, if one has begun.
    InRun(Run, Option<u32>),
}

struct FragmentWriter<'a> {
    translator: &'a mut Translator,
    plan: &'a Plan<'a>,
    code: &'a OwnCode,
    runs: &'a mut RunBook,
    id: u32,
    head_entry: EntryKind,
    /// That of the window's first byte.
    first_place: Place,
    fragment: Fragment,
    progress: Progress,
    /// The most words that can have been logged since a check for room, at this point.
    unchecked_words: u32,
    /// For each label, its offset once it is written, and until then the jumps to it.
    labels: FxHashMap<u64, LocalLabel>,
    indirect_calls: Vec<(u32, &'a Instruction)>,
}

#[derive(Default)]
struct LocalLabel {
    is_written: bool,
    jumps: smallvec::SmallVec<[u32; 2]>,
    unchecked_words: u32,
}

impl Translator {
    /// Its first instruction gets an entry of the kind `head_entry`.
    pub fn translate(
        &mut self,
        plan: &Plan,
        head_entry: EntryKind,
        id: u32,
        code: &OwnCode,
        runs: &mut RunBook,
    ) -> Fragment {
        let mut writer = FragmentWriter {
            translator: self,
            plan,
            code,
            runs,
            id,
            head_entry,
            first_place: code.place_of(plan.window.extent.start),
            fragment: Fragment::default(),
            progress: Progress::Unreachable,
            unchecked_words: 0,
            labels: FxHashMap::default(),
            indirect_calls: Vec::new(),
        };
        for (position, sweep) in plan.sweeps.iter().enumerate() {
            let next = plan.sweeps.get(position + 1);
            let following = next.map(|next| plan.instructions[next.start].0.ip());
            writer.write_sweep(&plan.instructions[sweep.clone()], following);
        }
        writer.finish()
    }
}

impl<'a> FragmentWriter<'a> {
    /// `following` is the address of what is written next.
    fn write_sweep(&mut self, sweep: &'a [(Instruction, Control)], following: Option<u64>) {
        let mut checked = 0;
        for (position, (instruction, control)) in sweep.iter().enumerate() {
            self.open_stretch_at(instruction.ip());
            if self.plan.window.is_changeable && position >= checked {
                checked = position + self.write_check(&sweep[position..]);
            }
            if let Err(refusal) = self.write_instruction(instruction, *control) {
                self.translator.jump_to_ask(Request::Refuse(refusal));
                self.end_run(Ending::Plain, Place::NOWHERE);
                self.progress = Progress::Unreachable;
            }
        }

        let (last, _) = &sweep[sweep.len() - 1];
        let end = last.next_ip();
        if following != Some(end) && !matches!(self.progress, Progress::Unreachable) {
            if matches!(self.progress, Progress::BetweenRuns)
                && self.ending_for(end) == Ending::Jump
            {
                // Only a run can tell that control goes on into another function.
                self.begin_run(end, self.place_of(last.ip()));
            }
            self.run_on_to(end);
            self.write_jump(JMP, end);
            self.progress = Progress::Unreachable;
        }
    }

    /// Returns how many instructions it covers.
    fn write_check(&mut self, rest: &[(Instruction, Control)]) -> usize {
        let count = instructions_per_check(rest, |address| {
            self.plan.at(address).contains(Found::TARGET)
        });
        let bytes = self.plan.bytes(rest[0].0.ip()..rest[count - 1].0.next_ip());
        self.translator.write_check(bytes, self.id);
        count
    }

    fn write_instruction(
        &mut self,
        instruction: &'a Instruction,
        control: Control,
    ) -> Result<(), Refusal> {
        let bytes = self.plan.bytes(instruction.ip()..instruction.next_ip());
        if let Progress::InRun(run, _) = &mut self.progress {
            self.runs.extend(run, instruction);
        }
        if !matches!(control, Control::Next | Control::Trap) {
            self.translator.take_registers_back();
        }

        match control {
            Control::Next | Control::Trap => self.translator.write_plain(instruction, bytes)?,
            Control::Conditional(target) => self.write_conditional(instruction, bytes, target),
            Control::Jump(target) => self.write_direct_jump(instruction, target),
            Control::Call(target) => {
                let site = self.translator.write_call(instruction);
                self.fragment.links.push(Link {
                    site,
                    target,
                    kind: EntryKind::Call,
                });
                self.end_run(Ending::Call, self.place_of(target));
                self.write_return_entry(instruction.next_ip());
            }
            Control::IndirectCall => {
                let site = self.translator.write_indirect_call(instruction)?;
                self.indirect_calls.push((site, instruction));
                self.end_run(Ending::IndirectCall, Place::NOWHERE);
                self.write_return_entry(instruction.next_ip());
            }
            Control::IndirectJump => {
                self.translator.write_indirect_jump(instruction)?;
                self.leave(Ending::IndirectJump);
            }
            Control::Return => {
                self.translator.write_return(instruction, false);
                self.leave(Ending::Return);
            }
            Control::ReturnAsJump => {
                self.translator.write_return(instruction, true);
                self.leave(Ending::IndirectJump);
            }
            Control::SystemCall => {
                self.translator.write_system_call(instruction);
                self.end_run(Ending::Plain, Place::NOWHERE);
                self.progress = Progress::BetweenRuns;
            }
            Control::Repeat => {
                self.translator.write_repeat(bytes);
                self.end_run(Ending::Repeat, self.place_of(instruction.ip()));
                self.unchecked_words += REPEAT_WORDS as u32;
                self.progress = Progress::BetweenRuns;
            }
            Control::Refused(refusal) => return Err(refusal),
        }
        Ok(())
    }

    fn write_conditional(&mut self, branch: &Instruction, bytes: &[u8], target: u64) {
        self.end_run(self.ending_for(target), self.place_of(target));
        if branch.is_jcc_short_or_near() {
            // iced numbers the conditions as the processor does, from 1.
            let condition = branch.condition_code() as u8 - 1;
            self.write_jump(&[0x0f, 0x80 | condition], target);
        } else {
            // `loop` and `jrcxz` reach only 127 bytes.
            let hot = &mut self.translator.hot;
            let in_run = hot.state;
            let is_taken = hot.skip(&bytes[..bytes.len() - 1]);
            hot.address = branch.next_ip();
            let is_not_taken = hot.skip(JMP_SHORT);
            hot.land(is_taken);
            hot.between_runs(target, State::empty());
            self.write_jump(JMP, target);

            let hot = &mut self.translator.hot;
            hot.land(is_not_taken);
            hot.state = in_run;
            hot.final_words = 0;
        }
        self.translator.hot.address = branch.next_ip();
    }

    fn write_direct_jump(&mut self, jump: &Instruction, target: u64) {
        self.end_run(self.ending_for(target), self.place_of(target));
        if jump.code() == Code::Xbegin_rel32 {
            self.translator.hot.set(Register::RAX, 0);
            self.translator.hot.between_runs(target, State::empty());
        }
        self.write_jump(JMP, target);
        self.progress = Progress::Unreachable;
    }

    /// Only a jump forwards within the fragment can do without an entry. So every loop checks for
    /// room, and can be unlinked.
    fn write_jump(&mut self, opcode: &[u8], target: u64) {
        let is_label = self
            .plan
            .at(target)
            .contains(Found::INSTRUCTION | Found::TARGET);
        if is_label && self.unchecked_words < MOST_UNCHECKED_WORDS {
            let label = self.labels.entry(target).or_default();
            if !label.is_written {
                label
                    .jumps
                    .push(self.translator.hot.emit_with_number(opcode, 0));
                label.unchecked_words = label.unchecked_words.max(self.unchecked_words);
                return;
            }
        }
        let site = self.translator.hot.emit_patchable(opcode, 0);
        self.fragment.links.push(Link {
            site,
            target,
            kind: EntryKind::Jump,
        });
    }

    fn write_return_entry(&mut self, address: u64) {
        self.translator
            .write_entry(address, EntryKind::Return, &mut self.fragment.entries);
        self.unchecked_words = 0;
        self.progress = Progress::BetweenRuns;
    }

    /// Begins a label, or else a stretch, where one is due.
    fn open_stretch_at(&mut self, address: u64) {
        match &self.progress {
            Progress::InRun(run, _)
                if run.instructions < LONGEST_RUN
                    && !self.plan.at(address).contains(Found::TARGET) => {}
            _ => self.write_label(address),
        }
        self.open_stretch();
    }

    fn open_stretch(&mut self) {
        if let Progress::InRun(_, word @ None) = &mut self.progress {
            *word = Some(self.translator.hot.emit_with_number(LOG_NUMBER, 0));
            self.translator.hot.state = State::IN_RUN;
        }
    }

    fn write_label(&mut self, address: u64) {
        self.run_on_to(address);
        self.write_entries_of(address);

        let hot = &mut self.translator.hot;
        let label = self.labels.entry(address).or_default();
        label.is_written = true;
        for site in label.jumps.drain(..) {
            hot.set_number(site, distance(site, hot.position()));
        }
        self.unchecked_words = self.unchecked_words.max(label.unchecked_words);
        self.fragment.labels.push((address, hot.position()));
        self.begin_run(address, self.place_of(address));
    }

    fn begin_run(&mut self, address: u64, start: Place) {
        let hot = &mut self.translator.hot;
        hot.between_runs(address, State::empty());
        hot.emit_with_byte(ADVANCE_LOG, 4);
        hot.final_words = 0;
        self.unchecked_words += 1;
        let run = self.runs.begin(address, start, self.plan.window.function);
        self.progress = Progress::InRun(run, None);
    }

    /// Writes those that are sure to be used just before the label. Others are added on demand.
    fn write_entries_of(&mut self, address: u64) {
        let runs_on = matches!(self.progress, Progress::BetweenRuns);
        if !runs_on {
            self.unchecked_words = 0;
        }
        let needs_check = self.unchecked_words >= MOST_UNCHECKED_WORDS;
        let kind = if address == self.plan.head {
            self.head_entry
        } else if needs_check || self.plan.at(address).contains(Found::LOOP_HEAD) {
            EntryKind::Jump
        } else {
            return;
        };

        if needs_check {
            self.write_jump(JMP, address);
            self.unchecked_words = 0;
        } else if runs_on {
            let past_entry = self.translator.hot.skip(JMP_SHORT);
            self.translator
                .write_entry(address, kind, &mut self.fragment.entries);
            return self.translator.hot.land(past_entry);
        }
        self.translator
            .write_entry(address, kind, &mut self.fragment.entries);
    }

    /// Ends the run, if there is one, with no branch.
    fn run_on_to(&mut self, address: u64) {
        if matches!(self.progress, Progress::InRun(..)) {
            self.open_stretch();
            self.translator.take_registers_back();
            self.end_run(self.ending_for(address), Place::NOWHERE);
            self.translator.hot.between_runs(address, State::empty());
            self.progress = Progress::BetweenRuns;
        }
    }

    fn leave(&mut self, ending: Ending) {
        self.end_run(ending, Place::NOWHERE);
        self.progress = Progress::Unreachable;
    }

    /// Ends the stretch, and has it log the run up to here.
    fn end_run(&mut self, ending: Ending, target: Place) {
        if let Progress::InRun(run, word) = &mut self.progress
            && let Some(word) = word.take()
        {
            let ending = if self.translator.follows_calls {
                ending
            } else {
                ending.without_paths()
            };
            let event = self.runs.add(Run {
                target,
                ending,
                ..*run
            });
            self.translator.hot.set_number(word, event.word());
        }
    }

    fn ending_for(&self, target: u64) -> Ending {
        let window = self.plan.window;
        let stays = match window.function.role {
            Role::Unnamed => self.plan.at(target).contains(Found::INSTRUCTION),
            _ => window.function_extent.contains(&target),
        };
        if stays { Ending::Plain } else { Ending::Jump }
    }

    fn place_of(&self, address: u64) -> Place {
        let extent = &self.plan.window.extent;
        if extent.contains(&address) {
            self.first_place.after(address - extent.start)
        } else {
            self.code.place_of(address)
        }
    }

    fn finish(self) -> Fragment {
        for (site, call) in self.indirect_calls {
            let hot = &mut self.translator.hot;
            hot.set_number(site, distance(site, hot.position()));
            self.translator.finish_indirect_call(call);
        }
        self.fragment
    }
}
