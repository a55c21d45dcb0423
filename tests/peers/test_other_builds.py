"""`--recorded-on`, BOLT's address translation and `functions.key`, against traces of
the new build and against perf2bolt."""

import re
import struct

import duckdb
import pytest
from support import (
    FIXTURES,
    FLOW,
    analyze,
    as_json,
    code_blocks,
    convert_to_fdata,
    doc_page,
    dynoscope,
    executed,
    function_addresses,
    record_exactly,
    rows,
    run,
    single_value,
    trace,
    truth,
)

FLOW_SOURCES = (FIXTURES / "flow.c", FIXTURES / "other.c")
X86 = ("qemu-x86_64",)
ARM = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
MOVED = ("-Wl,-Ttext-segment=0x7650000", "-falign-functions=64")
BOLT_OPTIONS = (
    "--reorder-blocks=ext-tsp",
    "--reorder-functions=cdsort",
    "--split-functions",
    "--split-all-cold",
)


def traced_build(binary, *command, emulator=X86):
    run(*command, "-o", binary)
    trace(binary, *emulator)
    return binary


def carried_inputs(old, new):
    return (new, "-p", f"{old}.preagg", "--recorded-on", old)


def true_counts(binary):
    return {address: count for address, count in truth(binary).items() if count}


def overlap(ours, theirs):
    our_total, their_total = sum(ours.values()), sum(theirs.values())
    return sum(
        min(count / our_total, theirs.get(address, 0) / their_total)
        for address, count in ours.items()
    )


@pytest.mark.parametrize(
    ("build", "emulator"),
    [
        (("gcc", *FLOW_SOURCES), X86),
        (("gcc", "-s", "-no-pie", *FLOW_SOURCES), X86),
        (("g++", FIXTURES / "throws.cpp"), X86),
        (("aarch64-linux-gnu-gcc", *FLOW_SOURCES), ARM),
    ],
)
def test_a_rebuild_at_other_addresses_gets_exactly_its_own_counts(
    tmp_path, build, emulator
):
    old = traced_build(tmp_path / "old", *build, "-O2", emulator=emulator)
    new = traced_build(tmp_path / "new", *build, "-O2", *MOVED, emulator=emulator)

    carried = analyze(tmp_path / "carried", *carried_inputs(old, new))
    own = analyze(tmp_path / "own", new, "-p", f"{new}.preagg")

    assert not truth(old).keys() & truth(new).keys()
    assert executed(carried) == true_counts(new)
    for query in (
        "SELECT address, hit_count FROM functions WHERE hit_count > 0",
        "SELECT from_address, to_address, executions FROM edges WHERE executions > 0",
        "SELECT address, callee_address, executions FROM calls WHERE executions > 0",
    ):
        assert set(rows(carried, query)) == set(rows(own, query)), query
    for table in ("blocks", "edges", "calls"):
        query = f"SELECT DISTINCT evidence FROM {table} WHERE executions > 0"
        assert single_value(carried, query) == "estimated"
    share = single_value(carried, "SELECT carried_exact_share FROM profiles")
    assert share == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_edited_and_renamed_functions_are_followed(tmp_path, debug):
    source = FLOW_SOURCES[0].read_text()
    edited = tmp_path / "flow.c"
    for old_name in ("nested_loops", "leaf", "run_switch"):
        assert old_name in source
        source = re.sub(rf"\b{old_name}\b", f"renamed_{old_name}", source)
    edited.write_text("// Two lines\n// more.\n" + source)
    old = traced_build(tmp_path / "old", "gcc", "-O2", debug, *FLOW_SOURCES)
    changes = ("-O2", "-fno-reorder-blocks", "-fstack-protector-all", debug)
    new = traced_build(tmp_path / "new", "gcc", *changes, edited, FLOW_SOURCES[1])

    carried = analyze(tmp_path / "carried", *carried_inputs(old, new))
    own = analyze(tmp_path / "own", new, "-p", f"{new}.preagg")

    assert overlap(executed(carried), true_counts(new)) > 0.95
    query = "SELECT name, hit_count FROM functions WHERE name LIKE 'renamed_%'"
    assert rows(carried, query) == rows(own, query)
    shares = as_json("stats", *carried_inputs(old, new))["profile"]["carried"]
    assert shares["inferred"] > 0.1
    assert shares["exact"] + shares["inferred"] + shares["lost"] == pytest.approx(1)


def test_samples_and_stacks_move_and_what_is_gone_is_kept_apart(tmp_path):
    old, new, raw = tmp_path / "old", tmp_path / "new", tmp_path / "perf.data"
    run("gcc", "-O2", "-g", FIXTURES / "gate.c", "-o", old)
    without_parse = tmp_path / "gate.c"
    source = (FIXTURES / "gate.c").read_text()
    without_parse.write_text(re.sub(r"__attr.*parse[^}]*}|parse\(\);", "", source))
    run("gcc", "-O2", "-g", *MOVED, without_parse, "-o", new)
    options = ("-e", "cpu-clock:u", "--call-graph=dwarf", "-o", raw)
    run("perf", "record", *options, old, 200_000)

    before = analyze(tmp_path / "before", old, "-p", raw)
    after = analyze(tmp_path / "after", new, "-p", raw, "--recorded-on", old)

    def cost(database, column, function):
        query = f"SELECT {column} FROM functions WHERE name = '{function}'"
        return single_value(database, query)

    assert cost(after, "self_cost", "spin") == cost(before, "self_cost", "spin") > 0
    assert cost(after, "inclusive_cost", "main") == cost(
        before, "inclusive_cost", "main"
    )
    assert cost(after, "inclusive_evidence", "main") == "estimated"
    query = "SELECT self_cost FROM binaries WHERE path = '[lost from old]'"
    assert single_value(after, query) == cost(before, "self_cost", "parse") > 0


def test_callgrinds_inclusive_costs_move_with_their_functions(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    run("gcc", "-O2", FIXTURES / "gate.c", "-o", old)
    run("gcc", "-O2", *MOVED, FIXTURES / "gate.c", "-o", new)
    raw = record_exactly(old, tmp_path, 5)

    before = analyze(tmp_path / "before", old, "-p", raw)
    after = analyze(tmp_path / "after", new, "-p", raw, "--recorded-on", old)

    query = "SELECT key, self_cost, inclusive_cost FROM functions WHERE self_cost > 0"
    assert set(rows(after, query)) == set(rows(before, query))


def test_two_programs_that_share_only_the_name_main_are_unrelated(tmp_path):
    loops = {
        "old": "double x = 1; for (int i = 0; i < 9999; i++) x = x * 1.5 / (x + c);",
        "new": "long x = 0; for (char *p = *v; *p; p++) x = x << 5 ^ *p;",
    }
    for name, loop in loops.items():
        source = tmp_path / f"{name}.c"
        source.write_text(f"int main(int c, char **v) {{ {loop} return x == 7; }}")
        traced_build(tmp_path / name, "gcc", "-O2", source)

    inputs = carried_inputs(tmp_path / "old", tmp_path / "new")
    message = dynoscope("stats", *inputs, status=1).stderr

    assert re.search(r"only \d\.\d% of its profile matches", message)


@pytest.fixture
def bolted(tmp_path):
    return rewrite(FLOW, FIXTURES / "flow.fdata", tmp_path / "bolted", "--enable-bat")


def rewrite(binary, profile, output, *options):
    run("llvm-bolt-22", binary, "-o", output, "-data", profile, *BOLT_OPTIONS, *options)
    return output


def as_preagg(binary, folder):
    profile = folder / "bolted.preagg"
    raw = record_exactly(binary, folder)
    dynoscope("convert", binary, "-p", raw, "--to", "preagg", "-o", profile)
    return profile


def test_a_profile_of_bolts_output_gives_the_originals_counts(tmp_path, bolted):
    raw = record_exactly(bolted, tmp_path)

    carried = analyze(tmp_path / "carried", FLOW, "-p", raw, "--recorded-on", bolted)

    assert overlap(executed(carried), true_counts(FLOW)) > 0.99
    query = """
        SELECT address, executions FROM instructions WHERE function_address IN (
            SELECT address FROM functions
            WHERE name IN ('nested_loops', 'mostly_fine'))"""
    for address, count in rows(carried, query):
        assert count == truth(FLOW).get(address, 0)


def test_convert_writes_what_perf2bolt_writes(tmp_path, bolted):
    profile = as_preagg(bolted, tmp_path)
    theirs = tmp_path / "theirs.fdata"
    run("perf2bolt-22", bolted, "--pa", "-p", profile, "-o", theirs)

    ours = convert_to_fdata(bolted, profile, tmp_path / "ours.fdata").read_text()

    assert ours.startswith("boltedcollection\n")
    assert sorted(ours.splitlines()) == sorted(theirs.read_text().splitlines())


def test_a_sample_in_a_cold_fragment_goes_to_its_instruction(tmp_path):
    """Trained on a short run, BOLT splits off code that the listing then names."""
    binary = tmp_path / "scan"
    run("gcc", "-O2", "-Wl,--emit-relocs", FIXTURES / "optimize/scan.c", "-o", binary)
    fdata = convert_to_fdata(binary, record_exactly(binary, tmp_path), tmp_path / "f")
    bolted = rewrite(binary, fdata, tmp_path / "bolted", "--enable-bat")

    def calls_of_never_called(program):
        listing = run("llvm-objdump-22", "-d", program).stdout
        pattern = r"^\w+ <(\S+)>:\n(?: .*\n)*? +(\w+):.*call.*<never_called>"
        return dict(re.findall(pattern, listing, re.M))

    cold_call = calls_of_never_called(bolted)["main.cold.0"]
    original_call = int(calls_of_never_called(binary)["main"], 16)
    samples = tmp_path / "samples.preagg"
    samples.write_text(f"S {cold_call} 7\n")

    converted = convert_to_fdata(bolted, samples, tmp_path / "ours.fdata").read_text()
    inputs = (binary, "-p", samples, "--recorded-on", bolted)
    carried = analyze(tmp_path / "carried", *inputs)

    main = single_value(carried, "SELECT address FROM functions WHERE name = 'main'")
    assert f"1 main {original_call - main:x} 7\n" in converted
    assert (
        single_value(carried, "SELECT from_address FROM branch_records")
        == original_call
    )


def test_without_the_note_the_remedy_is_named(tmp_path):
    bolted = rewrite(FLOW, FIXTURES / "flow.fdata", tmp_path / "bolted")
    raw = record_exactly(bolted, tmp_path)

    for command in (
        ("stats", FLOW, "-p", raw, "--recorded-on", bolted),
        ("convert", bolted, "-p", raw, "--to", "fdata", "-o", tmp_path / "out.fdata"),
    ):
        assert "--enable-bat" in dynoscope(*command, status=1).stderr


def test_a_damaged_note_is_an_error_and_never_a_crash(tmp_path, bolted):
    profile = as_preagg(bolted, tmp_path)
    whole = bolted.read_bytes()
    payload = whole.index(struct.pack("<I", 1) + b"BOLT\0\0\0\0") + 12
    (size,) = struct.unpack_from("<I", whole, payload - 16)

    def carry(offset, value):
        bolted.write_bytes(whole[:offset] + bytes([value]) + whole[offset + 1 :])
        inputs = (FLOW, "-p", profile, "--recorded-on", bolted)
        return dynoscope("stats", *inputs, status=None)

    # Its size, its count of fragments, and the address of the first.
    for offset in (payload - 14, payload, payload + 1):
        assert "note, .note.bolt_bat, is damaged" in carry(offset, 0x7F).stderr
    for offset in range(payload, payload + size, 23):
        assert carry(offset, 0xFF).returncode in (0, 1)


def keys_of(binary, folder):
    database = analyze(folder, binary, "--tables", "functions")
    keys = dict(rows(database, "SELECT key, name FROM functions WHERE key IS NOT NULL"))
    assert len(keys) == single_value(database, "SELECT count(key) FROM functions")
    return keys


def test_keys_last_across_suffixes_and_folders_and_keep_statics_apart(tmp_path):
    helper = (
        "static __attribute__((noinline)) int helper(int x, int k) {{ return x {} k; }}"
    )
    sources = {
        "a.c": helper.format("*") + "int a(int x) { return helper(x, 7); }",
        "b.c": helper.format("/")
        + "int a(int); int main(int c) { return helper(a(c), 9); }",
    }
    builds = {
        "old": ("gcc", "-O1", "a.c", "b.c"),
        "new": ("gcc", "-O2", "-g", "-flto", "-fipa-cp-clone", "b.c", "a.c"),
    }
    keys = {}
    for name, build in builds.items():
        folder = tmp_path / f"{name}-source"
        folder.mkdir()
        for file, text in sources.items():
            (folder / file).write_text(text)
        run(*build, "-o", "app", cwd=folder)
        keys[name] = keys_of(folder / "app", tmp_path / name)

    for key in ("helper (a.c)", "helper (b.c)"):
        assert keys["old"][key] == "helper"
        assert keys["new"][key].startswith("helper.")
    database = duckdb.connect()
    database.execute(f"SET file_search_path = '{tmp_path}'")
    [join] = code_blocks(doc_page("other-builds"), "sql")
    assert len(rows(database, join)) == len(keys["old"].keys() | keys["new"].keys())


def test_keys_leave_out_rusts_hashes(tmp_path):
    keys = []
    for name in ("old", "new"):
        build = ("rustc", f"-Cmetadata={name}", FIXTURES / "optimize/scan.rs")
        run(*build, "-o", tmp_path / f"{name}.bin")
        keys.append(keys_of(tmp_path / f"{name}.bin", tmp_path / name))

    assert keys[0]["scan::common"] != keys[1]["scan::common"]
    # Only the hash tells copies of a generic apart, so those cannot be paired.
    old, new = ({key for key in of_build if "#" not in key} for of_build in keys)
    assert old == new


def test_the_old_build_may_be_a_renamed_copy(tmp_path):
    app = tmp_path / "app"
    run("gcc", "-O2", FIXTURES / "gate.c", "-o", app)
    raw = record_exactly(app, tmp_path, 3)
    old = app.rename(tmp_path / "app.old")
    run("gcc", "-O2", "-DSLOWER", FIXTURES / "gate.c", "-o", app)

    listed = as_json("functions", app, "-p", raw, "--recorded-on", old)["functions"]

    assert {row["name"]: row["hit_count"] for row in listed}["parse"] == 3


@pytest.mark.parametrize("how", ["--exact", "--simulate"])
def test_a_handler_in_a_cold_part_is_no_recursion_even_once_stripped(how, tmp_path):
    source, app = tmp_path / "catches.cpp", tmp_path / "app"
    source.write_text("""
        volatile long sink;
        __attribute__((noipa)) void fail(int i) { if (i % 10 == 0) throw i; }
        __attribute__((noipa)) void after() { for (int i = 0; i < 9999; i++) sink++; }
        int main() {
          for (int i = 0; i < 50; i++) { try { fail(i); } catch (int) {} after(); }
        }
    """)
    run("g++", "-O2", source, "-o", app)
    # The unwinder's own work varies with the addresses.
    repeatable = ["--clean-env"]
    raw = record_exactly(app, tmp_path, how=how, flags=repeatable)

    def inclusive_costs():
        listed = as_json("functions", app, "-p", raw)["functions"]
        return {row["address"]: row["inclusive_cost"] for row in listed}

    folded = dynoscope("convert", app, "-p", raw, "--to", "folded", "-o", "-").stdout
    main = function_addresses(app)["main"]
    with_symbols = inclusive_costs()[main]
    run("strip", app)
    if how == "--exact":
        # Its paths go by the functions that were known as it ran.
        (tmp_path / "stripped").mkdir()
        raw = record_exactly(app, tmp_path / "stripped", flags=repeatable)

    assert "main;after()" in folded
    assert ";main;main" not in folded
    assert inclusive_costs()[main] == with_symbols
