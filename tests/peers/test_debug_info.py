"""The right line, wherever a build leaves its debug information."""

import os
import re
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
from support import (
    FIXTURES,
    NEWER,
    analyze,
    as_json,
    dynoscope,
    line_marked,
    record_exactly,
    rows,
    run,
    symbolize,
)

CPP = FIXTURES / "planted/inlined.cpp"
RUST = FIXTURES / "planted_line.rs"
GO = FIXTURES / "planted/main.go"
ROUNDS = 2000


def separate(program):
    debug = f"{program}.debug"
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)


def package(program):
    run("llvm-dwp-22", "-e", program, "-o", f"{program}.dwp")
    remove_split_files(program)


def package_with_gnu(program):
    run("dwp", "-e", program, "-o", f"{program}.dwp")
    remove_split_files(program)


def remove_split_files(program):
    split_files = list(program.parent.glob("*.dwo"))
    assert split_files
    for path in split_files:
        path.unlink()


def share_with_dwz(program, *flags):
    shutil.copy(program, "twin")
    run("dwz", *flags, "-m", "common", "-M", "common", program, "twin")


def share_with_dwz_5(program):
    share_with_dwz(program, "--dwarf-5")


def share_and_separate(program):
    share_with_dwz(program)
    separate(program)


def gcc(*flags, compiler="g++"):
    return CPP, [compiler, "-O2", *flags]


def clang(*flags):
    return CPP, ["clang++-22", "-O2", "-fuse-ld=lld", *flags]


def rustc(*flags):
    return RUST, ["rustc", "-O", *flags]


def go(*flags, compiler="go"):
    return GO, [compiler, "build", *flags]


# HERE stands for the folder of the build.
BUILDS = [
    (gcc("-gdwarf-4"), None),
    (gcc("-gdwarf-5", "-gz"), None),
    (gcc("-g1"), None),
    (gcc("-g"), separate),
    (gcc("-g", "-flto"), None),
    (gcc("-gdwarf-4", "-gsplit-dwarf"), None),
    (gcc("-gdwarf-4", "-gsplit-dwarf"), package_with_gnu),
    (gcc("-gdwarf-5", "-gsplit-dwarf", "-gz", "-fuse-ld=mold"), None),
    (gcc("-gdwarf-5", "-gsplit-dwarf", "-fdebug-types-section"), None),
    (gcc("-g", "-gsplit-dwarf", "-ffile-prefix-map=HERE=/build"), separate),
    (gcc("-g", "-ffile-prefix-map=HERE=."), None),
    (gcc("-gdwarf-4"), share_with_dwz),
    (gcc("-gdwarf-5"), share_with_dwz_5),
    (gcc("-g"), share_and_separate),
    (gcc("-g", "-gsplit-dwarf", compiler=NEWER / "g++"), None),
    (gcc("-g", "-flto", compiler=NEWER / "g++"), None),
    (clang("-gdwarf-4"), None),
    (clang("-gdwarf-5", "-gz=zstd"), separate),
    (clang("-gline-tables-only"), None),
    (clang("-g", "-flto"), None),
    (clang("-g", "-flto=thin", "-gsplit-dwarf"), None),
    (clang("-gdwarf-4", "-gsplit-dwarf"), package),
    (clang("-gdwarf-5", "-gsplit-dwarf"), None),
    (clang("-gdwarf-5", "-gsplit-dwarf", "-g3"), package),
    (clang("-gline-tables-only", "-gsplit-dwarf", "-fno-split-dwarf-inlining"), None),
    (clang("-g", "-gsplit-dwarf", "-ffile-compilation-dir=."), None),
    (clang("-g", "-ffile-prefix-map=HERE=/build"), None),
    (rustc("-g"), None),
    (rustc("-g", "-Cdwarf-version=5", "-Clto"), separate),
    (rustc("-Cdebuginfo=line-tables-only"), None),
    (rustc("-g", "-Csplit-debuginfo=unpacked", "-Cdwarf-version=5"), None),
    (rustc("-g", "-Csplit-debuginfo=packed"), None),
    (rustc("-g", "--remap-path-prefix=HERE=/build"), None),
    (go(), None),
    (go("-trimpath", "-ldflags=-compressdwarf=false"), None),
    (go(compiler=NEWER / "go"), None),
    (go("-trimpath", compiler=NEWER / "go"), separate),
]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GOCACHE", str(tmp_path_factory.getbasetemp() / "go-cache"))
    monkeypatch.setenv("CGO_ENABLED", "0")


def build(recipe):
    source, command = recipe
    shutil.copy(source, source.name)
    words = [str(word).replace("HERE", os.getcwd()) for word in command]
    run(*words, "-o", "program", source.name)
    return Path("program").resolve()


def name_of(case):
    (_, (compiler, *flags)), finish = case
    compiler = f"newer {compiler.name}" if isinstance(compiler, Path) else compiler
    return " ".join([compiler, *flags, finish.__name__ if finish else ""]).strip()


@pytest.mark.parametrize("case", BUILDS, ids=name_of)
def test_the_planted_line_is_first(case):
    recipe, finish = case
    source = recipe[0]
    program = build(recipe)
    if finish:
        finish(program)

    done = dynoscope("record", "--exact", "-o", "out", "--", program, ROUNDS)

    listed = as_json("lines", "out", "--top=0")
    top = listed["lines"][0]
    assert top["line"] == line_marked(source, "costly")
    assert top["own_cost"] > listed["paths"]["total_cost"] / 2
    assert top["spent_in"]
    assert {Path(line["file"]).name for line in listed["lines"]} == {source.name}
    assert "missing" not in done.stderr


def build_googletest(compiler, *flags):
    root = Path("/usr/src/googletest/googletest")
    sources = ["src/gtest-all.cc", "src/gtest_main.cc", "samples/sample6_unittest.cc"]
    folders = [f"-I{root}", f"-I{root}/include"]
    paths = [root / source for source in sources]
    run(compiler, "-O2", "-gsplit-dwarf", *flags, *folders, *paths, "-o", "program")
    return Path("program").resolve()


def build_googletest_with_gcc():
    return build_googletest("g++", "-gdwarf-4")


def build_googletest_with_clang():
    program = build_googletest("clang++-22", "-gdwarf-5", "-fuse-ld=lld")
    package(program)
    return program


def build_pulldown_cmark():
    settings = {
        "CARGO_TARGET_DIR": os.path.abspath("target"),
        "CARGO_PROFILE_RELEASE_DEBUG": "true",
        "CARGO_PROFILE_RELEASE_SPLIT_DEBUGINFO": "packed",
    }
    crate = ["pulldown-cmark@0.13.0", "--locked", "--root=installed"]
    run("cargo", "install", *crate, env=os.environ | settings)
    shutil.copy("target/release/pulldown-cmark.dwp", "installed/bin")
    return Path("installed/bin/pulldown-cmark").resolve()


@pytest.mark.parametrize(
    "build_real",
    [build_googletest_with_gcc, build_googletest_with_clang, build_pulldown_cmark],
)
def test_inlined_frames_of_a_split_build_equal_llvm_symbolizers(build_real, tmp_path):
    program = build_real()
    assert ".dwo" in run("strings", "-a", program).stdout

    database = analyze(tmp_path / "out", program, "--all", "--tables=lines,frames")

    ours = defaultdict(list)
    query = "SELECT address, function, file, line FROM frames ORDER BY depth DESC"
    for address, *frame in rows(database, query):
        ours[address].append(frame)
    # Each range is asked about at its last byte, which shows that it ends rightly too.
    ranges = rows(database, "SELECT address, address + size - 1 FROM lines")
    theirs = symbolize(program, [last for _, last in ranges], "--no-demangle")
    spelled = demangled({frame["FunctionName"] for chain in theirs for frame in chain})
    names = []
    for (address, _), chain in zip(ranges, theirs, strict=True):
        assert [line or 0 for *_, line in ours[address]] == [
            frame["Line"] for frame in chain
        ], hex(address)
        for (function, file, line), frame in zip(ours[address], chain, strict=True):
            assert not line or is_same_file(file, frame["FileName"]), hex(address)
            if frame is not chain[-1]:
                names.append(function == spelled[frame["FunctionName"]])
    assert len(names) > 20_000
    assert all(names)


def is_same_file(ours, theirs):
    return ours in (theirs, os.path.normpath(theirs), os.path.realpath(theirs))


def demangled(names):
    """As dynoscope spells symbols, which other tests compare with their own peers."""
    lines = (f'.type "{name}",@function\n"{name}": ret\n' for name in names if name)
    flags = ["-shared", "-nostdlib", "-x", "assembler", "-", "-o", "names"]
    run("clang-22", *flags, input="".join(lines))
    database = analyze(Path("spelled"), "names", "--tables=functions")
    return dict(rows(database, "SELECT name, demangled FROM functions"))


@pytest.mark.parametrize(
    ("recipe", "kind"),
    [
        (gcc("-g"), "gcc-afdo"),
        (clang("-g", "-fdebug-info-for-profiling"), "llvm-sample"),
    ],
)
def test_a_compilers_profile_is_the_same_from_a_split_build(recipe, kind, tmp_path):
    profiles = []
    for flags in ([], ["-gsplit-dwarf"]):
        program = build((CPP, recipe[1] + flags))
        raw = record_exactly(program, Path(tempfile.mkdtemp(dir=tmp_path)), ROUNDS)
        dynoscope("convert", program, "-p", raw, "--to", kind, "-o", "profile")
        profiles.append(Path("profile").read_bytes())
    remove_split_files(program)

    flags = ["--to", kind, "-o", "profile"]
    refusal = dynoscope("convert", program, "-p", raw, *flags, status=1).stderr

    assert profiles[0] == profiles[1]
    assert b"occurrences" in profiles[1]
    assert "inlined.dwo cannot be found" in refusal


def make_stale(path):
    source = "int other(void) { return 1; }"
    run("gcc", "-g", "-gsplit-dwarf", "-xc", "-c", "-", "-o", "other.o", input=source)
    os.rename("other.dwo", path)


def cut_off(path):
    path.write_bytes(path.read_bytes()[:300])


def garble(path):
    Path("garbage").write_bytes(b"\x7f" * 64)
    run("llvm-objcopy-22", "--update-section=.debug_abbrev.dwo=garbage", path)


def replace_with_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (Path.unlink, "cannot be found"),
        (replace_with_pipe, "cannot be found"),
        (make_stale, "another build"),
        (cut_off, "cannot be read"),
        (garble, "cannot be read"),
    ],
)
def test_a_bad_split_file_costs_only_its_own_lines(spoil, cause, tmp_path):
    Path("main.cpp").write_text(
        """#include <algorithm>
        int planted(int, char **), values[100000];
        int main(int count, char **arguments) {
            return planted(count, arguments) + std::count(values, values + 100000, 1);
        }"""
    )
    run("g++", "-O2", "-g", "-gsplit-dwarf", "-c", "-Dmain=planted", CPP)
    run("g++", "-O2", "-g", "-gsplit-dwarf", "main.cpp", "inlined.o", "-o", "program")
    raw = record_exactly(tmp_path / "program", tmp_path, 100)
    whole = as_json("lines", "-p", raw, "--top=0")
    spoil(Path("inlined.dwo"))

    warning = dynoscope("lines", "-p", raw).stderr
    spoilt = as_json("lines", "-p", raw, "--top=0")

    def of_main(listed):
        return [line for line in listed["lines"] if line["file"].endswith("main.cpp")]

    assert of_main(spoilt) == of_main(whole) != []
    top = spoilt["lines"][0]
    assert (top["function"][:7], top["line"]) == ("survey(", None)
    assert "inlined.dwo" in warning
    assert cause in warning
    functions = as_json("functions", "program", "-p", raw)["functions"]
    concerned = sum(f["self_cost"] for f in functions if f["name"].startswith("_Z"))
    share = 100 * concerned / whole["paths"]["total_cost"]
    assert float(re.search(r"([\d.]+)% of the cost", warning)[1]) == pytest.approx(
        share, abs=0.1
    )


@pytest.mark.parametrize(
    ("finish", "lost"), [(separate, "program.debug"), (share_with_dwz, "common")]
)
def test_a_debug_file_that_is_gone_is_named(finish, lost):
    program = build(gcc("-g"))
    finish(program)
    os.remove(lost)

    done = dynoscope("record", "--exact", "-o", "out", "--", program, ROUNDS)

    assert re.search(rf"for 9\d\.\d% of the cost, because {lost} cannot", done.stderr)


def test_split_files_are_found_after_the_build_has_moved(tmp_path):
    (tmp_path / "built/objects").mkdir(parents=True)
    flags = ["-O2", "-g", "-gsplit-dwarf"]
    run("g++", *flags, "-c", CPP, "-o", "objects/a.o", cwd="built")
    (tmp_path / "built/bin").mkdir()
    run("g++", "objects/a.o", "-o", "bin/program", cwd="built")
    os.rename("built", "moved")

    dynoscope("record", "--exact", "-o", "out", "--", "moved/bin/program", ROUNDS)

    assert as_json("lines", "out")["lines"][0]["line"] == line_marked(CPP, "costly")
