"""Control flow as compilers and runtimes emit it, against qemu and the sources."""

import random
import re
import shutil

import pytest
from support import (
    FIXTURES,
    analyze,
    as_json,
    callgrind,
    convert_to_fdata,
    dynoscope,
    executed,
    open_folder,
    record_exactly,
    rows,
    run,
    single_value,
    trace,
    truth,
)

SOURCES = FIXTURES / "idioms"
GCC = ["gcc", "-O2"]
CLANG = ["clang-22", "-O2", "-fuse-ld=lld"]
ARM_GCC = ["aarch64-linux-gnu-gcc", "-O2", "-static"]
ARM_CLANG = [*CLANG, "--target=aarch64-linux-gnu", "-static"]


def build(folder, compiler, *sources):
    program = folder / "program"
    run(*compiler, *(SOURCES / source for source in sources), "-o", program)
    return program


def traced(folder, compiler, *sources):
    """Builds and traces a program. Returns it, and its profile of taken branches."""
    program = build(folder, compiler, *sources)
    is_arm = any("aarch64" in word for word in compiler)
    trace(program, "qemu-aarch64" if is_arm else "qemu-x86_64")
    preagg = folder / "program.preagg"
    return program, convert_to_fdata(program, preagg, folder / "program.fdata")


def recorded(program):
    out = program.with_name("out")
    done = dynoscope("record", "--exact", "-o", out, "--", program)
    assert "warning" not in done.stderr
    return open_folder(out)


def hits(database):
    return dict(rows(database, "SELECT name, hit_count FROM functions"))


@pytest.mark.parametrize(
    ("compiler", "source"),
    [
        (GCC, "runs_on.c"),
        (ARM_GCC, "runs_on.c"),
        ([*GCC, "-static"], "jumps_back.c"),
        (ARM_GCC, "jumps_back.c"),
        (GCC, "jumps_to_label.c"),
        (ARM_GCC, "jumps_to_label.c"),
        ([*CLANG, "-mretpoline"], "pointers.c"),
        ([*GCC, "-mindirect-branch=thunk-inline"], "pointers.c"),
        ([*GCC, "-mindirect-branch=thunk", "-mfunction-return=thunk"], "pointers.c"),
        ([*CLANG, "-fbasic-block-sections=all"], "pointers.c"),
        (ARM_CLANG, "handlers.c"),
        ([*ARM_GCC, "-O0"], "own_names.c"),
    ],
    ids=str,
)
def test_counts_from_taken_branches_equal_the_trace(compiler, source, tmp_path):
    program, fdata = traced(tmp_path, compiler, source)
    database = analyze(tmp_path / "out", program, "-p", fdata)

    # The C library is left out, since a static program's trace ends inside it.
    query = """
        SELECT i.address FROM instructions i
        JOIN functions f ON f.address = i.function_address
        WHERE f.name LIKE 'my\\_%' ESCAPE '\\' OR f.name IN ('main', 'quick_exit')
           OR f.name LIKE '%thunk%' OR f.name LIKE '%retpoline%'
    """
    own = {address for (address,) in rows(database, query)}
    ours, theirs = executed(database), truth(program)
    assert own & theirs.keys()
    assert {at: ours.get(at) for at in own} == {at: theirs.get(at) for at in own}

    # `stats` builds only the blocks that records reach, and must lose nothing by it.
    stats = as_json("stats", program, "-p", fdata)
    assert stats["counters"]["instructions"] == sum(ours.values())


@pytest.mark.parametrize("flags", [["-g"], []], ids=["by a call", "inline"])
def test_ocamls_raises_count_from_taken_branches_as_traced(flags, tmp_path):
    shutil.copy(SOURCES / "raises.ml", tmp_path)
    program, preagg, fdata = (tmp_path / f"app{end}" for end in ("", ".pre", ".fdata"))
    run("ocamlopt", *flags, "raises.ml", "-o", program, cwd=tmp_path)
    trace(program)
    raw = record_exactly(program, tmp_path)
    dynoscope("convert", program, "-p", raw, "--to", "preagg", "-o", preagg)
    run("perf2bolt-22", program, "--pa", "-p", preagg, "-o", fdata)

    database = analyze(tmp_path / "out", program, "-p", fdata)

    # The rest of the runtime depends on the addresses that it is given.
    query = """
        SELECT i.address FROM instructions i
        JOIN functions f ON f.address = i.function_address
        WHERE regexp_matches(f.name, '^camlRaises|^camlStdlib__List|raise|of_string')
    """
    own = {address for (address,) in rows(database, query)}
    ours, theirs = executed(database), truth(program)
    assert own & theirs.keys()
    assert {at: ours.get(at) for at in own} == {at: theirs.get(at) for at in own}
    assert single_value(database, "SELECT kind FROM profiles") == "exact"

    # Of 100 calls, `guarded` catches the raise of every fourth.
    query = """
        SELECT sum(e.executions) FROM edges e
        JOIN functions f ON f.address = e.function_address
        WHERE e.kind = 'exception' AND f.name LIKE '%guarded%'
    """
    assert single_value(database, query) == 25
    stats = as_json("stats", program, "-p", fdata)
    assert stats["counters"]["instructions"] == sum(ours.values())


def test_basic_block_sections_join_their_function(tmp_path):
    program = build(tmp_path, [*CLANG, "-fbasic-block-sections=all"], "pointers.c")
    query = "SELECT DISTINCT kind FROM functions WHERE name LIKE '%.__part.%'"

    assert rows(analyze(tmp_path / "out", program), query) == [("cold_part",)]


def test_an_outlined_cold_function_stays_a_function(tmp_path):
    splitting = ["-mllvm", "-hot-cold-split", "-mllvm", "-hotcoldsplit-threshold=0"]
    program = build(tmp_path, [*CLANG, *splitting], "pointers.c")
    query = "SELECT kind, hit_count FROM functions WHERE name = 'main.cold.1'"

    assert rows(recorded(program), query) == [("function", 4)]


def test_a_handler_that_dispatches_to_itself_is_entered_again(tmp_path):
    program, fdata = traced(tmp_path, ARM_CLANG, "handlers.c")

    assert hits(analyze(tmp_path / "out", program, "-p", fdata))["my_step"] == 5


def test_a_shared_retpoline_lists_its_targets_and_is_not_promoted(tmp_path):
    program, _ = traced(tmp_path, [*CLANG, "-mretpoline"], "pointers.c")

    [site] = as_json("icp", program, "-p", f"{program}.preagg")["sites"]

    assert site["reason"] == "shared_thunk"
    targets = {target["name"]: target["executions"] for target in site["targets"]}
    assert (targets["my_twice"], targets["my_thrice"]) == (150 + 200, 50)


def test_fdata_cannot_prove_that_a_retpolines_target_never_ran(tmp_path):
    program, fdata = traced(tmp_path, [*CLANG, "-mretpoline"], "pointers.c")

    done = dynoscope("functions", program, "-p", fdata, "--unexecuted")

    assert "my_twice" not in done.stdout
    assert "where retpolines led" in done.stderr


@pytest.mark.parametrize(
    "compiler", [[*CLANG, "-fno-pic", "-no-pie"], [*GCC, "-fuse-ld=mold"]], ids=str
)
def test_callgrind_equals_the_trace_through_stubs_init_and_fini(compiler, tmp_path):
    program, _ = traced(tmp_path, compiler, "pointers.c")

    profile = callgrind(program, tmp_path / "callgrind.out")
    database = analyze(tmp_path / "out", "-p", profile)

    query = f"""
        SELECT address, executions FROM instructions JOIN binaries USING (binary_id)
        WHERE executions > 0 AND path = '{program}'
    """
    assert dict(rows(database, query)) == truth(program)


def test_perf2bolt_names_the_stub_of_a_global_ifunc(tmp_path):
    program, _ = traced(tmp_path, [*GCC, "-Wl,-q"], "ifunc.c")
    fdata = tmp_path / "theirs.fdata"
    run("perf2bolt-22", program, "--pa", "-p", f"{program}.preagg", "-o", fdata)

    listed = as_json("functions", program, "-p", fdata, "--filter=@PLT")

    assert listed["profile"]["attached_share"] == 1
    assert listed["functions"][0]["hit_count"] == 30


def functions_by_address(folder, program):
    query = "SELECT address, name FROM functions WHERE kind = 'function'"
    return dict(rows(analyze(folder / "out", program), query))


def test_a_stripped_go_program_keeps_its_functions(tmp_path):
    source = tmp_path / "main.go"
    source.write_text("package main\nfunc main() { println(1) }\n")
    program = tmp_path / "program"
    go = ["env", "GOARCH=arm64", f"GOCACHE={tmp_path}/cache", "go"]
    run(*go, "build", "-o", program, source)
    symbols = re.findall(r"(\w+) T (\S+)", run(*go, "tool", "nm", program).stdout)
    run(*go, "build", "-ldflags=-s", "-o", program, source)

    ours = functions_by_address(tmp_path, program)

    starts = {name: int(address, 16) for address, name in symbols}
    assert ours[starts["main.main"]] == "main.main"
    assert len(set(starts.values()) - ours.keys()) <= 1  # `runtime.etext` is no code.


def test_mini_debug_info_adds_to_the_dynamic_symbols(tmp_path):
    compiler = ["aarch64-linux-gnu-gcc", "-O2", "-Wl,--export-dynamic-symbol=main"]
    program = build(tmp_path, compiler, "pointers.c")
    whole = functions_by_address(tmp_path, program)
    mini = tmp_path / "mini"
    run("llvm-objcopy-22", "--only-keep-debug", "--strip-symbol=main", program, mini)
    run("xz", mini)
    run("llvm-strip-22", program)
    run("llvm-objcopy-22", f"--add-section=.gnu_debugdata={mini}.xz", program)

    assert functions_by_address(tmp_path, program) == whole


def test_gotos_of_an_interpreter_that_juggles_its_table_are_all_found(tmp_path):
    handlers = 40
    lines = [".globl _start", ".type _start, @function", "_start: lea table(%rip), %r9"]
    # Each handler is reached only from the one before, and moves the address twice.
    for number in range(handlers):
        lines += [f".L{number}: mov %r9, %rbx", "call leaf", "mov %rbx, %r9"]
        lines += ["test %eax, %eax", f"jnz .L{number + 1}", "jmp *(%r9,%rdi,8)"]
    lines += [f".L{handlers}: ret", ".Lcase: hlt", ".size _start, . - _start"]
    lines += [".type leaf, @function", "leaf: ret", ".data", ".type table, @object"]
    lines += ["table: .quad .Lcase, .Lcase", ".size table, . - table", ""]
    program = tmp_path / "program"
    flags = ["-nostdlib", "-static", "-xassembler", "-", "-o", program]
    run("gcc", *flags, input="\n".join(lines))

    query = "SELECT count(*) FROM blocks WHERE terminator = 'jump_table'"
    assert single_value(analyze(tmp_path / "out", program), query) == handlers


def access_by_name(mnemonic):
    """The loads and stores that the Arm manual's naming gives an instruction."""
    atomic = r"(ld|st)t?b?f?(add|clr|eor|set|[su]?max|[su]?min)|cas|swp|rcw|cpy"
    if re.match(atomic, mnemonic):
        return 1, 1
    if re.match("r?prf", mnemonic):
        return 0, 0
    return int(mnemonic.startswith("ld")), int(mnemonic.startswith(("st", "set")))


def test_aarch64_loads_and_stores_are_those_that_llvm_names_so(tmp_path):
    dice = random.Random(1)
    words = [dice.randbytes(4) for _ in range(60_000)]
    listing = "\n".join(" ".join(map(hex, word)) for word in words)
    flags = ["--disassemble", "--show-encoding", "-triple=aarch64", "-mattr=+all"]
    disassembly = run("llvm-mc-22", *flags, input=listing).stdout
    known = re.findall(
        r"^\t((?:ld|st|prf|cas|swp|cpy)\w*).*\[(.*)\]$", disassembly, re.M
    )

    lines = []
    for number, (_mnemonic, encoding) in enumerate(known):
        lines += [f".type f{number}, %function", f"f{number}:"]
        word = int.from_bytes(
            bytes(int(byte, 16) for byte in encoding.split(",")), "little"
        )
        lines += [f".inst {word}", "ret"]
    program = tmp_path / "program"
    flags = ["-nostdlib", "-Wl,-e,0", "-xassembler", "-", "-o", program]
    run(*ARM_GCC, *flags, input="\n".join(lines) + "\n")
    profile = tmp_path / "profile"
    profile.write_text("".join(f"0 x 0 1 f{n} 0 0 1\n" for n in range(len(known))))

    database = analyze(tmp_path / "out", program, "-p", profile)

    query = "SELECT loads, stores FROM functions WHERE name LIKE 'f%' ORDER BY address"
    ours = zip(known, rows(database, query), strict=True)
    assert len(known) > 5000
    assert {name for (name, _), got in ours if got != access_by_name(name)} == set()
