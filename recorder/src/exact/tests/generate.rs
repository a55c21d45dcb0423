//! Writes random programs that end, in assembly.
//!
//! A function calls only later ones, a branch goes forward unless it closes a counted loop, and a
//! fault's handler resumes after the fault.

use std::fmt::Write;

use fastrand::Rng;

pub const FUNCTIONS: usize = 6;
pub const DATA_BYTES: usize = 512;
pub const MOST_ALARMS: usize = 200;
/// Carry, parity, adjust, zero, sign, direction and overflow.
pub const STATUS_FLAGS: u64 = 0xcd5;

const PIECES_IN_A_FUNCTION: usize = 14;
const DEEPEST_NESTING: usize = 2;

/// The translation borrows r10 and r11, so they come up more often.
const REGISTERS: &str = "rax rbx rcx rdx rsi rdi rbp r8 r9 r10 r10 r10 r11 r11 r11 r12 r13 r14 r15";
const OPERATIONS: &str = "add sub adc sbb xor or cmp test mov xchg";
const CONDITIONS: &str = "o no c nc z nz be a s ns p np l ge le g";

pub struct Generator {
    rng: Rng,
    has_faults: bool,
    function: usize,
    labels: usize,
    code: String,
    tables: String,
}

impl Generator {
    pub fn program(seed: u64, has_faults: bool, rounds: u64) -> String {
        let mut generator = Self {
            rng: Rng::with_seed(seed),
            has_faults,
            function: 0,
            labels: 0,
            code: String::new(),
            tables: String::new(),
        };
        for function in 0..FUNCTIONS {
            generator.function = function;
            generator.write_function();
        }
        let Self {
            mut rng,
            code,
            tables,
            ..
        } = generator;
        let mut access = libc::PROT_READ | libc::PROT_EXEC;
        if seed % 5 < 2 {
            // Such code is checked each time before it runs.
            access |= libc::PROT_WRITE;
        }
        let data: Vec<_> = (0..DATA_BYTES).map(|_| rng.u8(..).to_string()).collect();
        let data = data.join(", ");
        let frame = include_str!("frame.s");
        format!(
            ".set ROUNDS, {rounds}
             .set CODE_ACCESS, {access}
             .set CODE_BYTES, (3 + {FUNCTIONS}) * 4096
             .set DATA_BYTES, {DATA_BYTES}
             .set MOST_ALARMS, {MOST_ALARMS}
             .set STATUS_FLAGS, {STATUS_FLAGS}
             {frame}{code}.data
             {tables}first_data: .byte {data}\n"
        )
    }

    fn write_function(&mut self) {
        self.emit(format!(".balign 4096; function{}:", self.function));
        for _ in 0..PIECES_IN_A_FUNCTION {
            self.write_piece(0);
        }
        let register = self.pick(REGISTERS);
        let ending = match (self.rng.u8(..5), self.later_function()) {
            (0, Some(callee)) => format!("jmp {callee}"),
            (1, Some(callee)) => format!("push offset {callee}; ret"),
            (2, _) => format!("pop {register}; jmp {register}"),
            _ => "ret".to_owned(),
        };
        self.emit(ending);
    }

    fn write_piece(&mut self, depth: usize) {
        match self.rng.u8(..10) {
            0..=2 if depth < DEEPEST_NESTING => self.write_nested(depth + 1),
            3 => self.write_call(),
            4 if self.has_faults => self.write_fault(),
            _ => self.write_straight_code(),
        }
    }

    fn write_body(&mut self, depth: usize) {
        for _ in 0..self.rng.u8(1..4) {
            self.write_piece(depth);
        }
    }

    fn write_straight_code(&mut self) {
        let [left, right] = [(); 2].map(|()| self.pick(REGISTERS));
        let operation = self.pick(OPERATIONS);
        let condition = self.pick(CONDITIONS);
        let slot = format!("[rip + data + {}]", 16 * self.rng.usize(..DATA_BYTES / 16));
        let small = self.rng.u8(..12);
        let label = self.label();
        let text = match self.rng.u8(..14) {
            0 => format!("{operation} {left}, {slot}"),
            1 => format!("{operation} {slot}, {left}"),
            2 => format!("set{condition} {slot}; cmov{condition} {left}, {right}"),
            3 => format!("and {left}, 0xf8; lock xadd [data + {left}], {right}"),
            4 => format!("lea {left}, [rip + {label}]; {label}: mul {right}"),
            5 => format!(
                "movq xmm{small}, {left}; paddq xmm{small}, {slot}; movq {right}, xmm{small}"
            ),
            6 => format!(
                "mov ecx, {small}; mov esi, offset data; mov edi, offset data + 256; rep {}",
                self.pick("movsb movsq stosb")
            ),
            // The red zone must outlast a jump.
            7 => format!(
                "mov [rsp - 16], {left}; jmp {label}; ud2; {label}: adc {right}, [rsp - 16]"
            ),
            8 => format!("mov ecx, {small} + 1; {label}: adc r10, r11; loop {label}"),
            9 => format!("and ecx, 1; jrcxz {label}; sbb r11, {left}; {label}:"),
            // getuid, which leaves its return address and the flags in registers.
            10 if small < 3 => "mov eax, 102; syscall".to_owned(),
            _ => format!("{operation} {left}, {right}"),
        };
        self.emit(text);
    }

    fn write_nested(&mut self, depth: usize) {
        let register = self.pick(REGISTERS);
        let condition = self.pick(CONDITIONS);
        let label = self.label();
        let (opening, closing) = match self.rng.u8(..5) {
            0 => return self.write_switch(depth),
            1 => (
                format!("push {register}"),
                format!("pop {}", self.pick(REGISTERS)),
            ),
            2 => (
                format!("push {}; {label}:", self.rng.u8(1..4)),
                format!("dec qword ptr [rsp]; jnz {label}; lea rsp, [rsp + 8]"),
            ),
            _ => (format!("j{condition} {label}"), format!("{label}:")),
        };
        self.emit(opening);
        self.write_body(depth);
        self.emit(closing);
    }

    fn write_switch(&mut self, depth: usize) {
        let [index, target] = [(); 2].map(|()| self.pick(REGISTERS));
        let [table, first, second, end] = [(); 4].map(|()| self.label());
        writeln!(
            self.tables,
            "{table}: .quad {first}, {second}, {end}, {second}"
        )
        .unwrap();

        let entry = format!("[{table} + {index} * 8]");
        self.emit(format!("and {index}, 3"));
        if self.rng.bool() {
            self.emit(format!("jmp qword ptr {entry}; ud2"));
        } else {
            self.emit(format!("mov {target}, {entry}; jmp {target}; ud2"));
        }
        for case in [first, second] {
            self.emit(format!("{case}:"));
            self.write_body(depth);
        }
        self.emit(format!("{end}:"));
    }

    fn write_call(&mut self) {
        let register = self.pick(REGISTERS);
        let label = self.label();
        let Some(callee) = self.later_function() else {
            return self.emit(format!("call {label}; ud2; {label}: pop {register}"));
        };
        writeln!(self.tables, "{label}: .quad {callee}").unwrap();
        let text = match self.rng.u8(..4) {
            0 => format!("mov {register}, offset {callee}; call {register}"),
            1 => format!("call qword ptr [rip + {label}]"),
            2 => format!("push offset {callee}; call qword ptr [rsp]; pop {register}"),
            _ => format!("call {callee}"),
        };
        self.emit(text);
    }

    fn write_fault(&mut self) {
        let register = self.pick(REGISTERS);
        let label = self.label();
        let fault = match self.rng.u8(..9) {
            0 => "ud2".to_owned(),
            1 => "int3".to_owned(),
            2 => format!("mov {register}, 0; div {register}"),
            3 => format!("mov {register}, 24; add r10, [{register}]"),
            4 => format!("mov [rip + end_of_memory], {register}"),
            5 => format!("mov {register}, 40; call qword ptr [{register}]"),
            6 => format!("mov {register}, 56; jmp {register}"),
            7 => "push qword ptr [rip + end_of_memory]".to_owned(),
            _ => "call raise_user_signal".to_owned(),
        };
        self.emit(format!(
            "mov qword ptr [resume], offset {label}; {fault}; nop; {label}:"
        ));
    }

    fn later_function(&mut self) -> Option<String> {
        let callee = self.rng.choice(self.function + 1..FUNCTIONS)?;
        Some(format!("function{callee}"))
    }

    fn pick(&mut self, words: &'static str) -> &'static str {
        let words: Vec<_> = words.split(' ').collect();
        words[self.rng.usize(..words.len())]
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!(".L{}", self.labels)
    }

    fn emit(&mut self, text: String) {
        writeln!(self.code, "{text}").unwrap();
    }
}
