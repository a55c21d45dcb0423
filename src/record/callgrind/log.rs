//! Finds in valgrind's log why it could not run a program. Only that text tells.

/// What valgrind prints before the bytes of an x86-64 instruction that it does not know.
const UNKNOWN_X86_BYTES: &str = "unhandled instruction bytes:";
const UNKNOWN_ARM_WORD: &str = "disInstr(arm64): unhandled instruction";

/// The first byte of every AVX-512 instruction.
const EVEX_PREFIX: &str = "0x62";

/// The cause and the remedy, if the log shows that valgrind was in the program's way.
pub fn find_obstacle(log: &str) -> Option<String> {
    if log.contains("debuginfo reader") && log.contains("Giving up") {
        let quoted = log.split('"').nth(1).unwrap_or("the program");
        return Some(format!(
            "valgrind cannot read the debug information of {quoted}, as older versions cannot read \
             clang's DWARF 5; build with -gdwarf-4, install a newer valgrind, or record without --exact"
        ));
    }

    if let Some((_, bytes)) = log.split_once(UNKNOWN_X86_BYTES)
        && bytes.trim_start().starts_with(EVEX_PREFIX)
    {
        return Some(unknown_instruction(
            "an AVX-512 instruction",
            "-march=x86-64-v3",
        ));
    }
    if log.contains(UNKNOWN_X86_BYTES) {
        return Some(unknown_instruction("an instruction", "-march=x86-64-v3"));
    }
    if log.contains(UNKNOWN_ARM_WORD) {
        return Some(unknown_instruction("an instruction", "-march=armv8-a"));
    }

    let is_failure = |line: &&str| line.contains("Assertion") || line.contains("valgrind:");
    let failure = log.lines().find(is_failure)?;
    Some(format!(
        "valgrind itself failed ({failure}); \
         for Go, set GODEBUG=asyncpreemptoff=1, else record without --exact"
    ))
}

fn unknown_instruction(what: &str, flag: &str) -> String {
    format!(
        "the program got SIGILL for {what} that valgrind cannot run; \
         build with {flag}, or record without --exact"
    )
}
