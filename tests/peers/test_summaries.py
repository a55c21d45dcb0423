"""What a person reads: summaries of one screen, short names, `tree` and `lines`."""

import json
import re
import subprocess
import sys

import pytest
from support import NEWER, ROOT, as_json, dynoscope, line_marked, run
from terminal import assert_fits, on_screen

JARGON = re.compile("attached|density|imbalance|evidence")

TEMPLATES = """
#include <algorithm>
#include <map>
#include <string>
#include <vector>
using Row = std::map<std::string, std::vector<std::pair<std::string, long>>>;
template <class T, class Tag> struct Shelf {
  virtual long weigh(std::vector<T> rows) { return rows.size(); }
};
template <int N> struct Deep {};
template <int N> using Tag = std::vector<std::vector<std::vector<Deep<N>>>>;
template <int N> __attribute__((noinline)) long load(Shelf<Row, Tag<N>> *shelf) {
  std::vector<Row> rows(3, Row{{"a key that is too long to be short", {{"b", N}}}});
  long sum = 0;
  for (int i = 0; i < 2000; i++) sum += shelf->weigh(rows);
  return sum;
}
int main() {
  return load<1>(new Shelf<Row, Tag<1>>) + load<2>(new Shelf<Row, Tag<2>>) == 0;
}
"""

CALLERS = """
#include <stdlib.h>
volatile long sink;
__attribute__((noinline)) void spin(long n) {
  for (long i = 0; i < n; i++) sink += i; // spin
}
__attribute__((noinline)) void light(void) { spin(1000); sink++; }
static inline __attribute__((always_inline)) void heavy(void) {
  spin(9000);
  void *volatile block = malloc(64); // allocate
  free(block);
}
int main(void) {
  for (int i = 0; i < 10; i++) { light(); heavy(); }
}
"""

THREADS = {
    "app.cc": (
        ["g++", "-O2", "-g", "app.cc", "-o", "app"],
        {"main", "work()"},
        """#include <thread>
        volatile long sink;
        __attribute__((noinline)) void work() { for (long i = 5e7; i--;) sink += i; }
        int main() { std::thread other(work); work(); other.join(); }""",
    ),
    "lambda.cc": (
        ["g++", "-O2", "-g", "lambda.cc", "-o", "app"],
        {"main", "operator()"},
        """#include <thread>
        volatile long sink;
        __attribute__((noinline)) void work() { for (long i = 5e7; i--;) sink += i; }
        int main() { std::thread t([] { work(); sink++; }); work(); t.join(); }""",
    ),
    "app.rs": (
        ["rustc", "-O", "-g", "app.rs"],
        {"app::main", "app::work"},
        """#[inline(never)]
        fn work() { for i in 0..200_000_000u64 { std::hint::black_box(i); } }
        fn main() { let t = std::thread::spawn(work); work(); _ = t.join(); }""",
    ),
    "app.go": (
        [NEWER / "go", "build", "-o", "app", "app.go"],
        {"main.main", "main.main.func1"},
        """package main
        //go:noinline
        func work() (sum int) { for i := 0; i < 1e8; i++ { sum = sum*3 ^ i }; return }
        var c = make(chan int)
        func main() { go func() { c <- work() }(); work(); <-c }""",
    ),
}


def build(folder, name, source, *flags):
    (folder / name).write_text(source)
    compiler = "g++" if name.endswith(".cc") else "gcc"
    run(compiler, "-O2", "-g", *flags, name, "-o", "app", cwd=folder)


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("templates")
    build(folder, "app.cc", TEMPLATES, "-fno-devirtualize")
    flags = ["--exact", "--tables", "all", "-o", "out"]
    return folder, on_screen("record", *flags, "--", "./app", cwd=folder)


@pytest.fixture(scope="module")
def callers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("callers")
    build(folder, "app.c", CALLERS, "-fno-ipa-cp")
    dynoscope("record", "--exact", "-o", "out", "--", "./app", cwd=folder)
    return folder


def test_a_summary_is_the_time_the_lines_the_change_and_the_next_command(templates):
    _, rows = templates

    assert_fits(rows)
    starts = ["Ran ", "  instructions  share", "What to change", "Next: dynoscope "]
    positions = [
        [row.startswith(start) for row in rows].index(True) for start in starts
    ]
    assert positions == sorted(positions)
    assert (
        "app.cc:15" in rows[positions[1] + 1] and "app.cc:15" in rows[positions[2] + 1]
    )
    assert not JARGON.search("\n".join(rows))


@pytest.mark.parametrize("way", [[], ["--ptrace"], ["--exact"], ["--simulate"]])
def test_a_summary_fits_though_the_programs_output_is_sent_elsewhere(way, tmp_path):
    run("gcc", "-O2", "-g", ROOT / "examples/shout.c", "-o", "app", cwd=tmp_path)
    is_counted = way in (["--exact"], ["--simulate"])
    (tmp_path / "text").write_text("quiet\n" * (20_000 if is_counted else 5_000_000))
    script = "./app text loud; sleep 0.1"

    rows = on_screen(
        "record",
        *way,
        "--",
        "sh",
        "-c",
        script,
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
    )

    assert_fits(rows)
    assert re.search(r"shout\.c:1[45]", "\n".join(rows))
    assert rows[-1].startswith("Next: dynoscope ")


def test_verbose_adds_counters_binaries_and_quality(callers):
    command = ["analyze", "-p", "out", "-o", "again"]
    brief = dynoscope(*command, cwd=callers).stdout
    verbose = dynoscope(*command, "--verbose", cwd=callers).stdout

    for detail in ["indirect_calls", "libc.so.6", "attached"]:
        assert detail in verbose and detail not in brief


def test_json_in_a_file_has_all_that_the_text_says(tmp_path):
    build(tmp_path, "app.c", 'int main() { __builtin_puts("{"); return 3; }')
    command = ["record", "--exact", "--summary", "summary", "--", "./app"]

    dynoscope(*command, cwd=tmp_path, status=3)
    text = (tmp_path / "summary").read_text()
    done = dynoscope("--json", *command, cwd=tmp_path, status=3)
    summary = json.loads((tmp_path / "summary").read_text())

    assert done.stdout == "{\n"
    assert f"Ran {summary['paths']['total_cost']:,} instructions." in text
    assert "exit status: 3" in summary["caveats"][0]
    assert all(caveat in text for caveat in summary["caveats"])
    parts = [line["own_cost"] for line in summary["lines"]]
    parts += [row["cost"] for row in summary["remainder"]]
    assert sum(parts) == summary["paths"]["total_cost"]


def test_the_vdso_is_named_though_a_line_pays_for_it(tmp_path):
    source = """#include <time.h>
    int main() {
      struct timespec now;
      for (int i = 0; i < 10000000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
    }"""
    build(tmp_path, "app.c", source)

    summary = dynoscope("record", "--", "./app", cwd=tmp_path).stderr

    # Without a clock that user code can read, the vdso goes on to the kernel.
    assert re.search(r"\d\d% of the cost is in the (vdso|kernel)", summary), summary
    assert "app.c:4" in summary


def test_a_script_is_not_told_to_build_with_debug_information(tmp_path):
    script = "sum(range(20_000_000))"

    summary = dynoscope("record", "--", sys.executable, "-c", script, cwd=tmp_path)

    assert "lines of Python" in summary.stderr and "-g" not in summary.stderr.split()


@pytest.mark.parametrize(
    "question",
    [
        ["functions", "--top", "0"],
        ["stats", "--sort-by", "loads", "--opcodes", "3"],
        ["icp", "--top", "0"],
        ["layout"],
        ["tree"],
        ["lines"],
    ],
    ids=lambda question: question[0],
)
def test_no_command_prints_a_long_name(templates, question):
    folder, _ = templates
    chosen = [] if question[0] in ("tree", "lines") else ["--binary", "app"]
    command = [question[0], folder / "out", *question[1:], *chosen]

    names = re.findall(r'"demangled": "(.*)"', json.dumps(as_json(*command), indent=1))
    text = dynoscope(*command).stdout

    assert max(map(len, names)) > 300
    assert [name for name in names if len(name) > 80 and name in text] == []
    assert "…" in text


def test_names_that_differ_deep_inside_stay_apart_and_can_be_typed(templates):
    out = templates[0] / "out"
    listing = dynoscope("functions", out, "--binary", "app", "--filter", "::weigh")
    names = re.findall(r"  (Shelf<.*)", listing.stdout)

    shown = [as_json("show", out, name)["demangled"] for name in names]

    assert sorted(re.search(r"Deep<(\d)>", name)[1] for name in shown) == ["1", "2"]
    assert max(map(len, dynoscope("show", out, names[0]).stdout.splitlines())) < 200


@pytest.mark.parametrize("name", THREADS)
def test_a_tree_starts_at_main_and_at_each_threads_function(name, tmp_path):
    command, expected, source = THREADS[name]
    (tmp_path / name).write_text(source)
    run(*command, cwd=tmp_path)
    dynoscope("record", "-o", "out", "--", "./app", cwd=tmp_path)

    tree = as_json("tree", tmp_path / "out", "--min-share", "0")
    whole = as_json("tree", tmp_path / "out", "--start-up")

    roots = [node for node in tree["nodes"] if node["depth"] == 0]
    assert {root["demangled"] for root in roots[:2]} == expected
    assert sum(root["inclusive_cost"] for root in roots) == tree["paths"]["total_cost"]
    assert not any("invoke" in node.get("demangled", "") for node in tree["nodes"])
    assert whole["nodes"][0]["demangled"] not in expected


def test_callers_end_at_main_also_in_a_stripped_program(callers):
    up = as_json("tree", callers / "out", "--function", "light", "--callers")
    assert [node["demangled"] for node in up["nodes"]] == ["light", "main"]

    main = up["nodes"][1]["function_address"]
    run("strip", "app", "-o", "stripped", cwd=callers)
    dynoscope("record", "--exact", "-o", "bare", "--", "./stripped", cwd=callers)
    assert as_json("tree", callers / "bare")["nodes"][0]["function_address"] == main


@pytest.mark.parametrize("subject", [["out"], ["-p", "out"]], ids=["folder", "profile"])
def test_lines_of_a_function_have_only_what_it_caused(callers, subject):
    spin, allocate = (line_marked(callers / "app.c", m) for m in ("spin", "allocate"))
    subject = [*subject[:-1], callers / "out"]

    def costs(*flags):
        answer = as_json("lines", *subject, "--top", "0", *flags)
        parts = [line["own_cost"] for line in answer["lines"]]
        parts += [row["cost"] for row in answer["remainder"]]
        whole = answer["narrowed_to"] or {
            "inclusive_cost": answer["paths"]["total_cost"]
        }
        assert sum(parts) == whole["inclusive_cost"]
        return {line["line"]: line["own_cost"] for line in answer["lines"]}

    light, heavy = costs("--function", "light"), costs("--function", "heavy")

    # They give the loop 1,000 and 9,000 passes, and nothing else calls it.
    assert light[spin] + heavy[spin] == costs()[spin]
    assert heavy[spin] / light[spin] == pytest.approx(9, rel=0.01)
    assert allocate in heavy and allocate not in light
    assert list(costs("--function", "malloc")) == [allocate]


def test_show_sends_an_inlined_function_to_lines(callers):
    refusal = dynoscope("show", "out", "heavy", cwd=callers, status=1).stderr

    assert "dynoscope lines --function heavy" in refusal
