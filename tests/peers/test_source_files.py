"""Whose a source file is, what it is called, and whether its text was compiled."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support import (
    FIXTURES,
    NEWER,
    analyze,
    as_json,
    dynoscope,
    line_marked,
    open_folder,
    record_exactly,
    rows,
    run,
    single_value,
)

PLANTED = FIXTURES / "planted"
SPIN = """static inline long spin(long count) {
    for (volatile long left = count; left > 0;) left = left - 1;
    return count;
}
"""
CALLER = "int main(void) { return spin(100000) == 0; }\n"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


def own_files(program="./program", *arguments):
    """The names of the files of the user's lines, the costliest first."""
    dynoscope("record", "--exact", "-o", "out", "--", program, *arguments)
    lines = as_json("lines", "out", "--top=0")["lines"]
    return list(dict.fromkeys(Path(line["file"]).name for line in lines))


# A header's folder, what else lies in the project, and whether it is the user's.
PLACES = [
    ("rustc/src", [], True),
    ("subprojects/app", [], True),
    ("vendor/acme", [], True),
    ("external/api", ["CMakeLists.txt"], True),
    ("registry/src/api/v1", ["registry/Cargo.toml"], True),
    ("my-linux-tool/include", [], True),
    ("sysdeps/x86", [], True),
    ("include", [".git/HEAD", "lib/pkgconfig/app.pc", "lib/gcc/notes"], True),
    ("external/mine/inner", ["MODULE.bazel", "external/mine/inner/.git/HEAD"], True),
    ("copy-1.0/src", ["copy-1.0/.cargo-ok", "copy-1.0/target/CACHEDIR.TAG"], True),
    ("external/dep+/include", ["MODULE.bazel"], False),
    ("base/external/dep", ["base/execroot/_main/x"], False),
    ("subprojects/zlib", ["meson.build"], False),
    ("vendor/dep/src", ["vendor/dep/.cargo-checksum.json"], False),
    ("vendor/example.com/dep", ["go.mod", "vendor/modules.txt"], False),
    ("third_party/json", [".git/HEAD", "third_party/json/LICENSE"], False),
    ("build/_deps/fmt-src/include", ["build/_deps/fmt-src/.git/HEAD"], False),
    ("build/z-prefix/src/z", ["build/z-prefix/src/z-stamp/z-done"], False),
    ("crates/dep-1.0/src", ["crates/dep-1.0/.cargo-ok"], False),
    ("mod/example.com/dep@v1.2.0", [], False),
    ("tools/installed/x64-linux/include", ["tools/.vcpkg-root"], False),
    ("cache/p/abc/p/include", ["cache/p/abc/p/conanmanifest.txt"], False),
    ("versions/3.12.1/include/python3.12", [], False),
    ("env/include/eigen3", ["env/conda-meta/history"], False),
    ("opt/boost/include", ["opt/boost/lib/cmake/Boost/x.cmake"], False),
]


@pytest.mark.parametrize(("folder", "marks", "is_own"), PLACES)
def test_what_lies_around_a_file_says_whose_it_is(folder, marks, is_own):
    write(f"{folder}/spin.h", SPIN)
    for mark in marks:
        write(mark)
    write("app.c", CALLER)
    run("gcc", "-O2", "-g", f"-include{folder}/spin.h", "app.c", "-o", "program")

    assert own_files() == (["spin.h", "app.c"] if is_own else ["app.c"])


@pytest.mark.parametrize(
    ("folder", "is_own"),
    [
        ("/ci/app/lib", True),
        ("/ci/app/rustc", True),
        ("/usr/src/app", True),
        ("/ci/app/vendor/dep", False),
        ("/usr/src/rustc-1.96.0/library/core/src", False),
        ("/usr/src/debug/glibc/string", False),
        ("/ci/.cargo/registry/src/mirror-0123456789abcdef/dep-1.0.0/src", False),
        ("/ci/gcc/libstdc++-v3/include/bits", False),
        ("/proc/self/cwd/external/dep+", False),
    ],
)
def test_a_path_alone_says_whose_a_file_from_elsewhere_is(folder, is_own):
    source = f'#line 1 "{folder}/spin.h"\n{SPIN}#line 1 "/ci/app/app.c"\n{CALLER}'
    run("gcc", "-O2", "-g", write("app.c", source), "-o", "program")

    assert own_files() == (["spin.h", "app.c"] if is_own else ["app.c"])


def test_a_project_from_elsewhere_may_lie_under_any_name():
    source = f'#line 1 "/ci/subprojects/vendor/app/app.c"\n{SPIN}{CALLER}'
    run("gcc", "-O2", "-g", write("app.c", source), "-o", "program")

    assert own_files() == ["app.c"]


def test_a_dependency_is_the_project_of_whoever_works_in_it(monkeypatch):
    write("meson.build")
    monkeypatch.chdir(write("subprojects/zlib/app.c", SPIN + CALLER).parent)
    run("gcc", "-O2", "-g", "app.c", "-o", "program")

    assert own_files() == ["app.c"]


def test_an_interpreter_that_was_built_here_and_installed_is_not_the_users(tmp_path):
    write("versions/3.12.1/lib/python3.12/os.py")
    interpreter = write("versions/3.12.1/bin/python3")
    library = tmp_path / "versions/3.12.1/lib/python3.12/site-packages/mine.so"
    library.parent.mkdir()
    run("gcc", "-O2", "-g", "-fPIC", "-shared", PLANTED / "library.c", "-o", library)
    scratch = shutil.copy(PLANTED / "program.c", write("scratch/main.c"))
    run("gcc", "-O2", "-g", scratch, library, "-o", interpreter)
    shutil.rmtree("scratch")

    assert own_files(interpreter, 100) == ["library.c"]
    run("strip", library)
    assert own_files(interpreter, 100) == []


def test_a_header_has_one_name_for_every_spelling_and_compiler(tmp_path):
    write("real/inc/spin.h", SPIN)
    os.symlink("real", "link")
    one = "long two(void); int main(void) { return spin(50000) == two(); }"
    write("real/a/one.c", f'#include "../inc/spin.h"\n{one}')
    write("two.c", '#include "link/./inc//spin.h"\nlong two(void) { return spin(9); }')
    run("gcc", "-O2", "-g", "link/a/one.c", "two.c", "-o", "program")
    by_compiler = []
    for compiler in ("g++", "/bin/clang++-22"):
        run(compiler, "-O2", "-g", PLANTED / "inlined.cpp", "-o", "counter")
        database = analyze(tmp_path / "counted", "counter", "--all")
        query = "SELECT DISTINCT file FROM frames WHERE file LIKE '%/stl_algo.h'"
        by_compiler.append(rows(database, query))

    database = analyze(tmp_path / "out", "program", "--all")

    query = "SELECT DISTINCT file FROM frames WHERE function = 'spin'"
    assert rows(database, query) == [(str(tmp_path / "real/inc/spin.h"),)]
    assert by_compiler[0] == by_compiler[1] != []


def test_folders_that_are_not_utf_8_stay_apart_and_are_quoted():
    folders = [os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8")]
    for folder, name in zip(folders, ["library.c", "program.c"], strict=True):
        shutil.copy(PLANTED / name, write(f"{folder}/a.c"))
    run("gcc", "-O2", "-g", *(f"{folder}/a.c" for folder in folders), "-o", "program")

    raw = record_exactly(Path("program").resolve(), Path(), 100)

    stored = rows(open_folder(Path("program.tables")), "SELECT file FROM source_files")
    assert sorted(file[-11:] for (file,) in stored) == [
        r"caf\xE8/a.c",
        r"caf\xE9/a.c",
    ]
    assert "// costly" in dynoscope("show", "program", "-p", raw, "digits_of").stdout


def edit(source):
    source.write_text("// A new line.\n" + source.read_text())
    os.utime(source, (0, 0))


def touch(source):
    later = source.stat().st_mtime + 3600
    os.utime(source, (later, later))


def check_out_for_windows(source):
    source.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))


@pytest.mark.parametrize(
    ("compiler", "change", "is_changed", "is_quoted"),
    [
        ("clang-22", edit, True, False),
        ("clang-22", touch, False, True),
        ("clang-22", check_out_for_windows, False, True),
        ("gcc", touch, True, True),
    ],
)
def test_a_checksum_decides_before_a_date(compiler, change, is_changed, is_quoted):
    source = write("app.c", SPIN + CALLER)
    run(compiler, "-O2", "-gdwarf-5", source, "-o", "program")
    raw = record_exactly(Path("program").resolve(), Path())
    dynoscope("analyze", "-p", raw, "--no-source", "-o", "bare")
    change(source)

    database = analyze(Path("out"), "-p", raw)

    assert single_value(database, "SELECT is_changed FROM source_files") == is_changed
    for command in [
        ("lines", "out"),
        ("lines", "bare", "--source", "."),
        ("show", "out", "main"),
        ("show", "bare", "main"),
        ("show", "program", "-p", raw, "main"),
    ]:
        done = dynoscope(*command)
        assert ("long" in done.stdout) == is_quoted, command
        assert ("Changed since" in done.stdout + done.stderr) == is_changed, command


@pytest.mark.parametrize("how", [["--exact"], []])
def test_source_on_a_stored_folder_gives_what_a_fresh_run_does(how):
    shutil.copy(PLANTED / "library.c", write("lib/library.c"))
    shutil.copy(PLANTED / "program.c", write("app/program.c"))
    run("gcc", "-O2", "-g", "-fPIC", "-shared", "lib/library.c", "-o", "digits.so")
    run("gcc", "-O2", "-g", "app/program.c", "./digits.so", "-o", "program")
    run("g++", "-O2", "-g", PLANTED / "inlined.cpp", "-o", "counter")
    script = f"./program {2000 if how else 300000}; ./counter {200 if how else 50000}"
    dynoscope("record", *how, "--source=lib", "-o", "out", "--", "sh", "-c", script)
    choices = [["app"], ["lib"], ["app", "lib"], [PLANTED], ["/usr/include"]]
    choices = [[f"--source={folder}" for folder in choice] for choice in choices]
    fresh = [as_json("lines", "-p", "out", "--top=0", *flags) for flags in choices]
    for binary in ("digits.so", "program", "counter"):
        os.remove(binary)

    stored = [as_json("lines", "out", "--top=0", *flags) for flags in choices]

    assert [one["lines"] for one in stored] == [one["lines"] for one in fresh]
    assert len({str(one["lines"]) for one in stored}) == len(choices)
    assert stored[0]["lines"][0]["spent_in"][0]["demangled"] == "digits_of"


def test_code_with_no_line_stays_with_its_own_function():
    write("vendor/dep/.cargo-ok")
    write("vendor/dep/scale.h", "static long scale(long x) { return x * 77777; }")
    source = """#include "vendor/dep/scale.h"
    #define SPIN(name) __attribute__((noinline)) long name(long count) { \\
        long left = scale(count); \\
        __asm__ volatile("# no line\\n1: dec %0; jnz 1b" : "+r"(left)); \\
        return left; }
    SPIN(first)
    SPIN(second)
    int main(int count, char **_) { return first(3 * count) + second(2 * count); }"""
    run("clang-22", "-O1", "-gdwarf-4", "-S", write("app.c", source))
    # clang gives line 0 to merged code, with the file of whatever came before.
    assembly = Path("app.s").read_text()
    header = re.search(r'\.file\s+(\d+) .*scale\.h"', assembly)[1]
    write("app.s", assembly.replace("# no line", f".loc {header} 0"))
    run("clang-22", "app.s", "-o", "program")

    assert own_files() == ["app.c"]

    lines = as_json("lines", "out", "--top=2")["lines"]
    assert [(line["function"], line["line"]) for line in lines] == [
        ("first", None),
        ("second", None),
    ]
    assert [line["own_cost"] for line in lines] == [2 * 3 * 77777, 2 * 2 * 77777]
    assert "code of first that" in dynoscope("lines", "out").stdout


def test_a_stub_that_leads_to_the_users_own_function_keeps_its_name():
    library = """int puts(const char *);
        long step(long x) { return x * 3 + 1; }
        long work(long x) { for (int i = 0; i < 9999; i++) x = step(x); return x; }
        int main(void) { return puts(work(1) ? "odd" : "even") < 0; }"""
    source = write("work.c", library)
    run("gcc", "-O2", "-g", "-fPIC", "-shared", "-Wl,-z,now", source, "-o", "w.so")
    run("gcc", "./w.so", "-Wl,-z,now", "-o", "program")

    own_files()

    lines = {line["line"]: line for line in as_json("lines", "out")["lines"]}
    assert [part["demangled"] for part in lines[3]["spent_in"]] == ["step@PLT"]
    assert "puts@PLT" not in str(lines[4]["spent_in"])
    assert "puts" in str(lines[4]["spent_in"])


@pytest.mark.parametrize("compiler", ["g++", "clang++-22", NEWER / "g++"])
def test_a_loops_line_is_that_of_its_own_statement(compiler, tmp_path):
    source = PLANTED / "loops.cpp"
    run(compiler, "-O2", "-g", source, "-o", "program")

    database = analyze(tmp_path / "out", "program", "--all")

    query = """
        SELECT DISTINCT split_part(demangled, '(', 1), loops.file, loops.line FROM loops
        JOIN functions ON functions.address = function_address
    """
    marked = re.findall(r"// loop of (\w+)", source.read_text())
    assert set(rows(database, query)) == {
        (name, str(source), line_marked(source, f"loop of {name}")) for name in marked
    }


def test_a_name_in_common_with_gos_library_claims_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("GOCACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GOMAXPROCS", "1")
    write("sources/go.mod", "module app")
    shutil.copy(PLANTED / "main.go", "sources/print.go")
    run("go", "build", "-trimpath", "-o", "../program", cwd="sources")
    dynoscope("record", "--exact", "-o", "out", "--", "./program", 2000)

    hint = dynoscope("lines", "out").stdout
    lines = as_json("lines", "out", "--top=0", "--source=sources")["lines"]

    assert "--source" in hint
    assert {line["file"] for line in lines} == {"app/print.go"}
    assert lines[0]["text"].endswith("// costly")


def test_ocamls_library_is_not_the_users():
    source = """let () = for _ = 1 to 99 do
        ignore (List.sort compare (List.init 999 (fun i -> i * 7 mod 13))) done"""
    run("ocamlopt", "-g", write("app.ml", source), "-o", "program")

    assert own_files() == ["app.ml"]


@pytest.mark.parametrize("mapped_to", [None, "/usr/src/app-1.0", "/usr/src/debug/app"])
def test_source_finds_another_checkout(mapped_to, tmp_path):
    write("first/src/app.c", SPIN + CALLER)
    write("unrelated/src/app.c", CALLER)
    shutil.copytree("first", "second")
    flags = [f"-ffile-prefix-map={tmp_path}/first={mapped_to}"] if mapped_to else []
    run("gcc", "-O2", "-g", *flags, "src/app.c", "-o", "../program", cwd="first")
    own_files()

    [top, *_] = as_json("lines", "out", "--source=second")["lines"]

    assert "volatile" in top["text"]
    assert mapped_to or as_json("lines", "out", "--source=unrelated")["lines"] == []
