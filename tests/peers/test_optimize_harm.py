"""`optimize` leaves the user's files and flags alone, however it ends.

Each project has a library, a program that shows whether its own flags arrived, and a
file that a rule once made and the user has edited since.
"""

import json
import os
import signal
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from optimizing import (
    CARGO_TOML,
    CLANG,
    ITEMS,
    arguments,
    changed_since,
    code_of,
    faster,
    instructions,
    optimize,
    read,
    shell,
    snapshot,
    when_optimized,
    write,
)
from support import PROGRAM, run

pytestmark = pytest.mark.usefixtures("scan_project")

C_FILES = {
    "main.c": """
        #include <stdio.h>
        #include "settings.h"
        int run(int count, char **words);
        int main(int count, char **words) {
          printf("%s %d\\n", SETTING, OWN_FLAG);
          return run(count, words);
        }""",
    "generate.c": """
        #include <stdio.h>
        int main(void) { puts("#define SETTING \\"default\\""); }""",
}
# A rule that runs leaves a named pipe, which `optimize` would not take away.
GENERATE = "./generate >settings.h && mkfifo -m 600 $(mktemp -u $TMPDIR/rule.XXXXXX)"
FOR_MAKE = GENERATE.replace("$", "$$")
MAKEFILE = f"""
CFLAGS ?= -O2 -DOWN_FLAG=1
LDFLAGS = -Wl,-z,now
scan: main.o libscan.a
\t$(CC) $(LDFLAGS) $^ $(LDFLAGS) -o $@
libscan.a: scan.o
\t$(AR) rcU $@ $?
scan.o: CFLAGS += -Dmain=run
main.o: settings.h
settings.h: generate
\t{FOR_MAKE}
clean:
\trm -f scan *.o *.a
"""
AUTOTOOLS = {
    "configure.ac": """
        AC_INIT([scan], [1])
        AM_INIT_AUTOMAKE([foreign])
        AC_PROG_CC
        LT_INIT([disable-shared])
        AC_CONFIG_FILES([Makefile])
        AC_OUTPUT""".replace("    ", ""),
    "Makefile.am": f"""
noinst_PROGRAMS = scan generate
scan_SOURCES = main.c
scan_LDADD = libscan.la
noinst_LTLIBRARIES = libscan.la
libscan_la_SOURCES = scan.c
libscan_la_CPPFLAGS = -Dmain=run
main.o: settings.h
settings.h: generate
\t{FOR_MAKE}
""",
}
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.16)
project(scan C)
set(CMAKE_C_FLAGS_RELEASE -O2)
add_library(work scan.c)
target_compile_definitions(work PRIVATE main=run)
add_executable(generate generate.c)
add_custom_command(OUTPUT ${CMAKE_SOURCE_DIR}/settings.h DEPENDS generate
  COMMAND sh ${CMAKE_SOURCE_DIR}/generate.sh VERBATIM)
add_executable(scan main.c settings.h)
target_link_libraries(scan work)
"""
CMAKE_FILES = C_FILES | {
    "CMakeLists.txt": CMAKE_LISTS,
    "generate.sh": GENERATE.replace("settings.h", "../settings.h"),
}
CMAKE = (
    "cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS=-DOWN_FLAG=1"
    " -DCMAKE_EXE_LINKER_FLAGS=-Wl,-z,now"
)
CARGO_FILES = {
    "Cargo.toml": CARGO_TOML.replace('"scan.rs"', '"main.rs"')
    + '[dependencies]\nwork.path = "work"\n[build-dependencies]\nwork.path = "work"',
    ".cargo/config.toml": 'build.rustflags = ["--cfg", "own_flag"]',
    "work/Cargo.toml": '[package]\nname = "work"\nedition = "2024"',
    "main.rs": """fn main() {
        println!("{} {}", include!("settings.h"), cfg!(own_flag) as u8);
        work::main();
    }""",
    "build.rs": """fn main() {
        println!("cargo::rerun-if-changed=build.rs\\ncargo::rustc-link-arg=-Wl,-z,now");
        std::fs::write("settings.h", "\\"default\\"").unwrap();
        let mark = "mkfifo $(mktemp -u $TMPDIR/rule.XXXXXX)";
        std::process::Command::new("sh").args(["-c", mark]).status().unwrap();
    }""",
}


@dataclass
class Project:
    files: dict = field(repr=False)
    set_up: str
    build: str
    binary: str
    # Makes the next build compile the hot code again.
    clean: str

    def prepare(self):
        write(self.files)
        shell(f"{self.set_up} && {self.build}")
        shell(f"sed -i s/default/changed/ settings.h && {self.build}")
        shell('rm "$TMPDIR"/rule.*')
        shell(self.build)
        self.assert_works()
        return snapshot()

    def assert_works(self):
        assert run(f"./{self.binary}").stdout.startswith("changed 1\n")
        assert "NOW" in run("readelf", "--dynamic", self.binary).stdout
        assert not list(Path(os.environ["TMPDIR"]).glob("rule.*"))

    def optimize(self, action, **options):
        workload = when_optimized(action, binary=self.binary)
        where = {"binary": self.binary, "workload": workload}
        return optimize(self.build, "--exact", **where, **options)

    def start(self, workload):
        """Returns once the workload or the build has made the file `waiting`."""
        words = arguments(self.build, "--exact", binary=self.binary, workload=workload)
        options = {"stderr": subprocess.PIPE, "text": True, "process_group": 0}
        process = subprocess.Popen([PROGRAM, *words], **options)
        while not Path("../waiting").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        return process


MAKE = Project(C_FILES | {"Makefile": MAKEFILE}, ":", "make -j2", "scan", "make clean")
PROJECTS = {
    "make": MAKE,
    "autotools": Project(
        C_FILES | AUTOTOOLS,
        "autoreconf -i && ./configure CPPFLAGS=-DOWN_FLAG=1 LDFLAGS=-Wl,-z,now",
        "make",
        "scan",
        "touch scan.c",
    ),
    "cmake": Project(
        CMAKE_FILES, CMAKE, "cmake --build build", "build/scan", "touch scan.c"
    ),
    "ninja": Project(
        CMAKE_FILES, f"{CMAKE} -GNinja", "ninja -C build", "build/scan", "touch scan.c"
    ),
    "cargo": Project(
        CARGO_FILES,
        "mkdir work/src && sed 's/^fn main/pub &/' scan.rs >work/src/lib.rs",
        "cargo build --release",
        "target/release/scan",
        "cargo clean --release",
    ),
}
each_project = pytest.mark.parametrize("project", PROJECTS.values(), ids=PROJECTS)
WAIT = "touch ../waiting; sleep 60"


@each_project
def test_only_products_change_when_it_succeeds_and_the_gain_can_be_kept(project):
    before = project.prepare()
    plain = instructions(f"./{project.binary}")

    result = faster(project.build, binary=project.binary)

    project.assert_works()
    assert plain - instructions(f"./{project.binary}") > int(ITEMS) / 2
    for path in map(Path, changed_since(before)):
        is_product = read(path).startswith((b"\x7fELF", b"!<arch>"))
        assert is_product or path.suffix in (".d", ".rmeta"), path

    # The build system finds nothing to do.
    rebuilt = read(project.binary)
    shell(project.build)
    assert read(project.binary) == rebuilt
    project.assert_works()

    shell("\n".join([project.clean, *result["keep"]]))
    assert code_of(project.binary) == code_of(result["files"]["after"])
    assert run(f"./{project.binary}").stdout.split()[1] == "1"


@each_project
def test_no_file_changes_when_it_ends_otherwise(project):
    """One project serves every ending, since each must leave it as it was."""
    before = project.prepare()

    def assert_as_before():
        assert changed_since(before) == set()
        project.assert_works()
        for name in ("seen", "waiting"):
            Path("..", name).unlink(missing_ok=True)

    assert json.loads(project.optimize("sleep 0.2").stdout)["verdict"] == "slower"
    assert_as_before()
    assert "other output" in project.optimize("echo more", status=1).stderr
    assert_as_before()
    assert "ends differently" in project.optimize("exit 3", status=1).stderr
    assert_as_before()

    waiting = when_optimized(WAIT, binary=project.binary)
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        process = project.start(waiting)
        # A closing terminal sends its signal twice, and the second reaches everyone.
        process.send_signal(ending)
        if ending == signal.SIGHUP:
            os.killpg(process.pid, ending)
        assert "stopped on request" in process.communicate()[1]
        assert_as_before()

    process = project.start(waiting)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert changed_since(before)
    done = optimize(project.build, binary=project.binary, workload=["false"], status=1)
    assert "What it left is put back" in done.stderr
    assert not list(Path("..").glob("dynoscope-*"))
    assert_as_before()


def with_compiler_that(action, name, monkeypatch):
    """Puts a compiler on $PATH that does something once it has used the profile."""
    real = run("sh", "-c", f"command -v {name}").stdout.strip()
    script = f"""#!/bin/sh
        {real} "$@" || exit
        case "$*" in *auto-profile* | *sample-use*) {action} ;; esac"""
    write({f"../bin/{name}": script})
    monkeypatch.setenv("PATH", f"{Path('../bin').resolve()}:{os.environ['PATH']}")
    if name == "rustc":
        monkeypatch.setenv("RUSTC", str(Path("../bin/rustc").resolve()))


@each_project
def test_no_file_changes_when_a_rebuild_fails_or_is_stopped(project, monkeypatch):
    action = 'eval "$ACTION"'
    for name in ("cc", "gcc", "rustc"):
        with_compiler_that(action, name, monkeypatch)
    before = project.prepare()

    monkeypatch.setenv("ACTION", "echo internal error; exit 1")
    assert "internal error" in project.optimize(":", status=1).stderr
    assert changed_since(before) == set()

    monkeypatch.setenv("ACTION", 'touch "$TMPDIR/waiting"; sleep 60')
    process = project.start((f"./{project.binary}", ITEMS))
    os.killpg(process.pid, signal.SIGINT)
    assert "stopped on request" in process.communicate()[1]
    assert changed_since(before) == set()


def test_what_the_user_did_after_a_kill_is_kept():
    MAKE.prepare()
    plain = read("scan")
    process = MAKE.start(when_optimized(WAIT))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    time.sleep(0.5)
    shell("sed -i s/changed/later/ settings.h && make")

    optimize("make", workload=["false"], status=1)

    assert run("./scan").stdout.startswith("later 1")
    shell("sed -i s/later/changed/ settings.h && make")
    assert read("scan") == plain


def test_a_second_run_in_the_same_folder_is_refused():
    MAKE.prepare()
    process = MAKE.start(when_optimized(WAIT))

    assert "is running in this folder" in optimize("make", status=1).stderr

    process.terminate()
    process.communicate()


def test_a_rule_that_unpacks_a_product_cannot_undo_an_edit():
    rule = "work.o: work.tar\n\ttar xf work.tar && $(CC) -O2 -c work.c\nscan: work.o"
    write({"Makefile": f"{rule}\n\t$(CC) $^ -o $@\n"})
    shell("cp scan.c work.c && tar cf work.tar work.c && make scan")
    shell("sed -i 's/printf(\"%lu.n/printf(\"edited/' work.c && cc -O2 -c work.c")

    faster("make scan")

    assert b"edited" in read("work.c")
    assert run("./scan").stdout == "edited"


@pytest.mark.parametrize(
    ("files", "build"),
    [
        ({}, CLANG),
        ({}, "rustc -O $RUSTFLAGS scan.rs"),
        ({}, "rustc -O scan.rs"),
        ({"Makefile": "CC = clang-22\nCFLAGS = -O2\nscan: scan.o"}, "make"),
        ({"Makefile": "CC = ccache gcc\nCFLAGS = -O2\nscan: scan.o"}, "make"),
        ({"Makefile": "CC = /usr/bin/gcc -O2\nscan: scan.o"}, "make"),
        ({"Makefile": "scan: scan.o"}, 'make CFLAGS="-O2 $CFLAGS"'),
        ({"Cargo.toml": CARGO_TOML}, "cargo build -r && cp target/release/scan ."),
        (
            {"CMakeLists.txt": "project(scan C)\nadd_executable(scan scan.c)"},
            "cmake -B b -DCMAKE_C_FLAGS=-O2 && cmake --build b && cp b/scan .",
        ),
        (
            {"CMakeLists.txt": "project(scan C)\nadd_executable(scan scan.c)"},
            "rm -rf b; cmake -Bb -GNinja -DCMAKE_C_FLAGS=-O2; ninja -Cb; cp b/scan .",
        ),
    ],
)
def test_the_advice_works_and_it_can_run_again_in_that_shell(files, build):
    write(files)
    first = faster(build)
    gained = code_of("scan")
    keep = "\n".join(["touch scan.c scan.rs", *first["keep"], *first["keep"]])
    shell(keep)
    assert code_of("scan") == gained

    words = arguments(build, "--exact")
    done = run("sh", "-ec", f'exec 3>&1 >&2\n{keep}\n"$@" >&3', "sh", PROGRAM, *words)

    second = json.loads(done.stdout)
    assert second["is_ordered"]
    assert code_of(second["files"]["after"]) == gained


@pytest.mark.parametrize(
    ("makefile", "folder"),
    [
        ("scan: scan.c\n\t/usr/bin/gcc -O2 scan.c -o scan", "out"),
        ("CC = /usr/bin/gcc -O2\nscan: scan.o", "my results"),
    ],
)
def test_no_setting_is_advised_that_would_not_reach_the_compiler(makefile, folder):
    write({"Makefile": makefile})

    [command] = faster("make", "-o", folder)["keep"]

    assert command.startswith("dynoscope optimize --build make --binary scan -o ")


def test_a_second_run_compares_with_a_plain_build_and_not_with_its_own():
    MAKE.prepare()
    plain = read("scan")
    faster("make")

    result = json.loads(optimize("make", "--exact").stdout)

    assert read(result["files"]["before"]) == plain


def test_a_build_that_configures_and_cleans_each_time():
    project = PROJECTS["autotools"]
    write(project.files)
    shell("autoreconf -i")
    build = "./configure CPPFLAGS=-DOWN_FLAG=1 && GNUMAKEFLAGS= make clean all"

    result = faster(build)

    counters = result["counters"]
    assert counters["after"]["instructions"] < counters["before"]["instructions"]
