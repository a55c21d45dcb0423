//! Callgrind's text format. The tests write it themselves, since valgrind is not on every machine.

use crate::support::{Scratch, Tables, address, refused};

/// The instructions of `flow` that these profiles count.
struct CountedInstructions {
    /// The call through a register in `apply`.
    call: u64,
    /// The four-byte `lea` that starts `leaf`.
    lea: u64,
    /// The `ret` that follows the `lea`.
    ret: u64,
}

impl CountedInstructions {
    fn find() -> Self {
        let tables = Tables::of("flow", &[]);
        let lea = tables.address("leaf");
        Self {
            call: address(&tables.within("calls", "apply")[0]["address"]),
            lea,
            ret: lea + 4,
        }
    }

    /// A file of two equal parts. The first defines compressed names, and the second reuses them.
    fn two_parts(&self) -> String {
        let first = self.part("(1) /elsewhere/flow", "(2) leaf");
        let second = self.part("(1)", "(2)");
        format!("# callgrind format\n{first}part: 2\n{second}")
    }

    /// A part in which `apply` calls `leaf` three times with one mispredict. It also has a count
    /// in libc, at the same address as `leaf`.
    fn part(&self, object: &str, callee: &str) -> String {
        let Self { call, lea, .. } = self;
        format!(
            "positions: instr line\n\
             events: Ir Bi Bim\n\
             ob={object}\n\
             fn=(1) apply'2\n\
             {call:#x} 9 3 3 1\n\
             fi=(2) x.h\n\
             cfn={callee}\n\
             calls=3 {lea:#x} 1\n\
             * * 6\n\
             fn=(2)\n\
             {lea:#x} 1 3\n\
             +4 * 3\n\
             ob=(9) /lib/libc.so.6\n\
             {lea:#x} 1 500\n\
             totals: 509\n"
        )
    }

    /// A file in which the line of a call that is still active comes between the `lea` and the
    /// `ret`, and has another address than either.
    fn with_active_call(&self) -> String {
        let Self { call, lea, .. } = self;
        format!(
            "creator: callgrind-3.19.0\n\
             positions: instr\n\
             events: Ir\n\
             ob=flow\n\
             {lea:#x} 2\n\
             calls=0 {lea:#x}\n\
             {call:#x} 9\n\
             +4 2\n\
             totals: 4\n"
        )
    }
}

#[test]
fn parts_with_compressed_names_add_up() {
    let scratch = Scratch::new();
    let code = CountedInstructions::find();
    let profile = scratch.write("callgrind.out", code.two_parts());

    let tables = Tables::of("flow", &[&profile]);

    let expected = [(code.call, 6), (code.lea, 6), (code.ret, 6)];
    assert_eq!(tables.executed(), expected.into());
    assert_eq!(tables.function("leaf")["hit_count"], 6);
    assert_eq!(tables.function("apply")["mispredicts"], 2);
}

/// valgrind writes a relative position as if the call's line were not there.
#[test]
fn a_relative_position_counts_from_before_a_calls_line() {
    let scratch = Scratch::new();
    let code = CountedInstructions::find();
    let profile = scratch.write("active", code.with_active_call());

    let tables = Tables::of("flow", &[&profile]);

    assert_eq!(tables.executed(), [(code.lea, 2), (code.ret, 2)].into());
}

#[test]
fn a_file_without_addresses_is_refused() {
    let scratch = Scratch::new();
    let with_addresses = CountedInstructions::find().two_parts();
    let profile = scratch.write("lines", with_addresses.replace("instr line", "line"));

    refused(&format!("stats flow -p {profile}"), &["--dump-instr=yes"]);
}

#[test]
fn the_pid_filter_is_refused() {
    let scratch = Scratch::new();
    let profile = scratch.write("active", CountedInstructions::find().with_active_call());

    refused(&format!("stats flow -p {profile} --pid 1"), &["--pid"]);
}

#[test]
fn an_empty_file_is_refused_with_the_name_of_its_per_thread_file() {
    let scratch = Scratch::new();
    scratch.write("threads-01", CountedInstructions::find().two_parts());
    let empty = scratch.write("threads", "");

    refused(&format!("stats flow -p {empty}"), &["threads-01"]);
}
