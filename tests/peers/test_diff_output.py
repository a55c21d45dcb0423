"""What `diff` prints: one screen with the answer first, and nothing that is chance."""

import json
import os
import re

import numpy
import pytest
from support import (
    ANY_STATUS,
    FIXTURES,
    PROGRAM,
    analyze,
    as_json,
    code_blocks,
    doc_page,
    dynoscope,
    function_addresses,
    line_marked,
    open_folder,
    rows,
    run,
    single_value,
)
from terminal import COLUMNS, ROWS, on_screen

TRIPPED = 3


def record_both(folder, name, source, *flags):
    """Exact runs of a source as it is, and with -DNEW."""
    (folder / name).write_text(source)
    compiler = "g++" if name.endswith(".cpp") else "gcc"
    for side in ("old", "new"):
        options = ("-O1", *flags, f"-D{side.upper()}", "-o", f"{side}.bin/app")
        (folder / f"{side}.bin").mkdir()
        run(compiler, name, *options, cwd=folder)
        record = ("record", "--exact", "--clean-env", "-o", folder / side, "./app")
        dynoscope(*record, cwd=folder / f"{side}.bin")
    return folder / "old", folder / "new"


# Three functions get slower by 3,000 turns in all, and one faster by 2,500.
MIXED = """
volatile long sink;
#define APART __attribute__((noipa))
#ifdef NEW
APART void never_called(void) { sink = 1; }
APART void fresh(void) { sink = 2; }
volatile long turns[] = {1600, 1100, 600, 100};
#else
APART void stale(void) { sink = 3; }
volatile long turns[] = {100, 100, 100, 2600};
#endif
APART void most(long n) { while (n--) sink = n; } // most
APART void more(long n) { while (n--) sink = n; } // more
APART void some(long n) { while (n--) sink = n; } // some
APART void less(long n) { while (n--) sink = n; } // less
int main(void) {
  most(turns[0]), more(turns[1]), some(turns[2]), less(turns[3]);
#ifdef NEW
  fresh();
#else
  stale();
#endif
}
"""


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return record_both(tmp_path_factory.mktemp("mixed"), "mixed.c", MIXED, "-g")


def self_costs(folder):
    query = "SELECT name, self_cost FROM functions WHERE self_cost > 0"
    return dict(rows(open_folder(folder), query))


def test_lines_in_the_verdicts_direction_come_first_each_with_its_function(mixed):
    old, new = mixed
    before, after = self_costs(old), self_costs(new)

    slower = dynoscope("diff", old, new, "--top", 3).stdout
    faster = dynoscope("diff", new, old, "--top", 1).stdout

    listed = re.findall(r"([-+][\d,]+) .* mixed\.c:(\d+) .*\n +└ in (\w+)", slower)
    assert listed == [
        (
            f"{after[name] - before[name]:+,}",
            str(line_marked(old.parent / "mixed.c", name)),
            name,
        )
        for name in ("most", "more", "less")
    ]
    assert re.findall(r"└ in (\w+)", faster) == ["most"]
    answer = as_json("diff", old, new, "--top", 3)
    causes = [line["function"] for line in answer["causes"]["lines"]]
    assert causes == ["most", "more", "less"]
    assert [line["function"] for line in answer["lines"]] == ["less", "most", "more"]


def test_a_function_that_never_ran_is_only_in_json(mixed):
    for flag in ("--verbose", "--markdown"):
        printed = dynoscope("diff", *mixed, flag).stdout
        _, added, gone = re.split("Functions added|Functions gone", printed)
        assert "fresh" in added
        assert "stale" in gone
        assert "never" not in printed
    assert "app: never_called" in as_json("diff", *mixed)["added"]


def test_json_names_a_function_as_the_newest_run_that_has_it_does(mixed):
    def keys_in(folder, name):
        query = f"SELECT DISTINCT binary_id FROM functions WHERE name = '{name}'"
        binary = folder.with_suffix(".bin") / "app"
        return {
            "demangled": name,
            "binary_id": single_value(open_folder(folder), query),
            "function_address": function_addresses(binary)[name],
        }

    old, new = mixed
    answer = as_json("diff", old, new, "--top", 0)

    gone_line = next(line for line in answer["lines"] if line["text"] == "stale();")
    gone_path = next(path for path in answer["paths"] if "stale" in path["functions"])
    for named, folder, name in [
        (answer["functions"][0], new, "less"),
        (answer["causes"]["lines"][0], new, "most"),
        (answer["added_functions"][0], new, "fresh"),
        (answer["gone_functions"][0], old, "stale"),
        (gone_line, new, "main"),
        (gone_path["frames"][-2], new, "main"),
        (gone_path["frames"][-1], old, "stale"),
    ]:
        assert keys_in(folder, name).items() <= named.items()
    assert gone_line["file"] == str(old.parent / "mixed.c")
    assert [one["name"] for one in answer["added_functions"]] == answer["added"]
    assert len(gone_path["frames"]) == len(gone_path["functions"])


def test_without_debug_information_functions_stand_in_callees_too(tmp_path):
    old, new = record_both(tmp_path, "mixed.c", MIXED)
    before, after = self_costs(old), self_costs(new)

    text = dynoscope("diff", old, new, "--function", "^main$", "--top", 2).stdout

    assert re.findall(r"([-+][\d,]+) .* (\w+) \[app\]", text) == [
        (f"{after[name] - before[name]:+,}", name) for name in ("most", "more")
    ]
    query = "SELECT inclusive_cost FROM functions WHERE name = 'main'"
    costs = [f"{single_value(open_folder(folder), query):,}" for folder in (old, new)]
    assert re.search(" +".join(costs) + " .* instructions with callees", text)
    assert "Build with -g" in text


def test_the_lines_behind_a_self_cost_leave_out_callees(mixed):
    gate = ("--function", "^(main|more)$", "--fail-above", "self_cost=1", "--json")
    gate += ("--top", "0")

    answer = json.loads(dynoscope("diff", *mixed, *gate, status=TRIPPED).stdout)

    before, after = map(self_costs, mixed)
    lines = answer["causes"]["lines"]
    assert {line["function"] for line in lines} == {"main", "more"}
    expected = sum(after[name] - before[name] for name in ("main", "more"))
    assert sum(line["change"] for line in lines) == expected


# Twelve instances with names of over 1,000 characters, and two paths that end alike.
TEMPLATES = """
#include <map>
#include <string>
#include <utility>
#define APART __attribute__((noipa))
volatile long sink;
#ifdef NEW
volatile long turns = 2000;
#else
volatile long turns = 1000;
#endif
using Table = std::map<std::string, std::map<std::string, std::string>>;
inline __attribute__((always_inline)) void spin(long n) { while (n--) sink = n; }
template <class T, int N> APART void work(T *) { for (long n = turns; n--;) sink = n; }
template <int... N> void all(std::integer_sequence<int, N...>) {
  (work<Table, N>(nullptr), ...);
}
APART void fourth() { spin(50 * turns); }
APART void third() { fourth(); sink = 3; }
APART void second() { third(); sink = 2; }
APART void first() { second(); sink = 1; }
APART void load() { first(); sink = 0; }
APART void save() { first(); sink = 0; }
int main() { all(std::make_integer_sequence<int, 12>()); load(); save(); }
"""


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    return record_both(tmp_path_factory.mktemp("templates"), "t.cpp", TEMPLATES, "-g")


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--fail-above", "stores=1"),
        ("--fail-above", "self_cost=1", "--fail-above", "loads=1", "--binary", "app"),
        ("--function", "^(work|load|save|fourth|a_rather_long_pattern_that_wraps)"),
    ],
)
def test_the_answer_fits_one_screen(templates, flags):
    screen = on_screen("diff", *templates, *flags, status=ANY_STATUS)

    assert re.match("Slower|Gate tripped", screen[0])
    assert any("work<" in row for row in screen)
    # The command and the next prompt take a row each.
    assert len(screen) <= ROWS - 2
    assert max(map(len, screen)) <= COLUMNS


def test_names_are_short_but_distinct_and_json_has_them_whole(templates):
    symbols = run("nm", "-C", templates[1].with_suffix(".bin") / "app").stdout
    whole = set(re.findall(r"void work<.*", symbols))
    assert len(whole) == 12
    assert min(map(len, whole)) > 1000

    for flag in ("--verbose", "--markdown"):
        printed = dynoscope("diff", *templates, "--top", 0, flag).stdout
        assert max(map(len, printed.splitlines())) < 250
    listed = dynoscope("diff", *templates, "--sort-by", "stores", "--top", 0).stdout
    assert len(set(re.findall("work<.*", listed))) == 12
    named = [one["demangled"] for one in as_json("diff", *templates)["functions"]]
    spaceless = {name.replace(" ", "") for name in named if "work<" in name}
    assert spaceless == {name.replace(" ", "") for name in whole}


def test_paths_that_end_alike_are_told_apart_on_a_terminal(templates):
    screen = on_screen("diff", *templates, "--verbose")

    for caller in ("load", "save"):
        path = f"{caller}() > first() > second() > third() > fourth()"
        assert any(path in row for row in screen)
    assert max(map(len, screen)) <= COLUMNS


def test_an_inlined_function_has_a_binary_and_no_address(templates):
    line = as_json("diff", *templates)["causes"]["lines"][0]

    query = "SELECT binary_id FROM functions WHERE name = '_Z6fourthv'"
    assert line["demangled"].startswith("spin")
    assert line["binary_id"] == single_value(open_folder(templates[1]), query)
    assert line["function_address"] is None


FUNCTIONS = 300

# It runs by its own CPU clock, so the machine's load changes neither total nor shares.
MANY = """
#include <stdlib.h>
#include <time.h>
volatile long sink;
{functions}
void (*const all[])(void) = {{{names}}};
void culprit(void) {{ for (int i = 0; i < 9999; i++) sink += i; }}
int main(int argc, char **argv) {{
  while (clock() < CLOCKS_PER_SEC / 4)
    for (int i = 0; i < 20; i++) all[rand() % {count}]();
  while (argc > 1 && clock() < CLOCKS_PER_SEC / 2)
    for (int i = 0; i < 20; i++) culprit();
}}
"""


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    names = [f"f{number}" for number in range(FUNCTIONS)]
    body = "(void) { for (int i = 0; i < 9999; i++) sink += i; }"
    functions = "\n".join(f"void {name}{body}" for name in names)
    source = MANY.format(functions=functions, names=",".join(names), count=FUNCTIONS)
    (folder / "many.c").write_text(source)
    run("gcc", "-O1", "-fno-inline", "-g", "many.c", "-o", "many", cwd=folder)
    return folder / "many"


def assert_no_change(old, new):
    for flag in ("--verbose", "--markdown"):
        done = dynoscope("diff", old, new, flag)
        assert "No change beyond the noise" in done.stdout.splitlines()[0]
        assert not re.search(r"[-+]\d|changed|added|gone", done.stdout), done.stdout


def test_the_sampler_sees_no_change_in_one_program_and_finds_a_real_one(many, tmp_path):
    def sample(name, *arguments):
        dynoscope("record", "-o", tmp_path / name, "--", many, *arguments)
        return tmp_path / name

    old, *others = (sample(f"run{number}") for number in range(5))
    slower = sample("slower", "with the culprit")

    for new in others:
        # At under two samples each, many functions are seen in only one of the runs.
        assert self_costs(old).keys() != self_costs(new).keys()
        assert_no_change(old, new)
    text = dynoscope("diff", old, slower).stdout
    assert text.startswith("Slower: CPU time rose by")
    assert re.findall(r"└ in (\w+)", text) == ["culprit"]


def with_samples(binary, folder, counts):
    addresses = function_addresses(binary)
    lines = [f"S {addresses[f'f{n}']:x} {count}" for n, count in enumerate(counts)]
    profile = folder.with_suffix(".preagg")
    profile.write_text("\n".join(["E cycles", *lines, ""]))
    analyze(folder, binary, "-p", profile)
    return folder


def test_among_hundreds_of_functions_chance_is_no_change(many, tmp_path):
    random = numpy.random.default_rng(1)
    before, *others = random.poisson(1000, (9, FUNCTIONS))
    old = with_samples(many, tmp_path / "old", before)

    # The variance of a difference of Poisson counts is their sum.
    errors = abs(others - before) / numpy.sqrt(others + before)
    assert (errors > 3).any()
    for after in others:
        assert_no_change(old, with_samples(many, tmp_path / "new", after))

    # It is lost in the total's noise of 3 √600,000 = 2,324, and 8 times its own error.
    slower = others[0].copy()
    slower[7] = before[7] + 400
    text = dynoscope("diff", old, with_samples(many, tmp_path / "new", slower)).stdout
    assert re.findall(r"└ in (\w+)", text) == ["f7"]


def test_time_that_rose_evenly_may_be_the_machines(many, tmp_path):
    # Two runs' worth of samples is what a machine of half the speed would give.
    for name, more in [("plain", ()), ("culprit", ("with the culprit",))]:
        kept = ("--keep", tmp_path / f"{name}.raw", "-o", tmp_path / name)
        dynoscope("record", *kept, "--", many, *more)
    twice = ("-p", tmp_path / "plain.raw", "-p", tmp_path / "again.raw")
    run("cp", "-r", tmp_path / "plain.raw", tmp_path / "again.raw")
    analyze(tmp_path / "twice", *twice)

    even, uneven = (
        dynoscope("diff", "plain", new, cwd=tmp_path) for new in ("twice", "culprit")
    )

    assert even.stdout.startswith("Slower")
    assert "the machine's load" in even.stderr
    assert "the machine's load" not in uneven.stderr


def test_the_manuals_example_is_what_it_prints(tmp_path):
    def without_amounts(text):
        return re.sub(r"[-+]?[\d.]+%?", "N", text).split()[:30]

    page = doc_page("ci")
    run("cp", FIXTURES / "gate.c", tmp_path)
    environment = os.environ | {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}

    script = code_blocks(page, "sh")[0]
    done = run("sh", "-ec", script, cwd=tmp_path, env=environment)

    printed = done.stdout[done.stdout.index("Gate ") :]
    assert without_amounts(printed) == without_amounts(code_blocks(page, "text")[0])


def test_an_edited_line_shows_once_though_the_lines_above_moved_it(tmp_path):
    source = """volatile long sink;%s
    int main(void) {
      sink = 0;
      for (long i = 0; i < %d; i++) sink += i;
    }"""
    for name, (above, turns) in {"old": ("", 1000), "new": ("\n\n", 3000)}.items():
        (tmp_path / "app.c").write_text(source % (above, turns))
        run("gcc", "-O1", "-g", "app.c", "-o", "app", cwd=tmp_path)
        dynoscope("record", "--exact", "-o", name, "--", "./app", cwd=tmp_path)

    [line] = as_json("diff", tmp_path / "old", tmp_path / "new")["lines"]

    assert (line["line"], "3000" in line["text"]) == (6, True)
    assert line["new"] / line["old"] == pytest.approx(3, rel=0.01)


def test_a_run_that_waits_less_is_faster_on_the_line_that_waited(tmp_path):
    source = """#include <unistd.h>
    int main(void) {
      for (volatile long i = 0; i < 30000000; i++);
      usleep(%d);
    }"""
    for name, microseconds in {"old": 1_200_000, "new": 100_000}.items():
        (tmp_path / "app.c").write_text(source % microseconds)
        run("gcc", "-O1", "-g", "app.c", "-o", "app", cwd=tmp_path)
        dynoscope("record", "-o", name, "--", "./app", cwd=tmp_path)
    old, new = tmp_path / "old", tmp_path / "new"

    text = dynoscope("diff", old, new).stdout
    answer = as_json("diff", old, new)
    gated = dynoscope("diff", new, old, "--fail-above", "self_cost=500")

    assert text.startswith("Faster: elapsed time fell") and "app.c:4" in text
    [line] = answer["waits"]["lines"]
    assert (line["line"], line["change"]) == (4, pytest.approx(-1.1e9, rel=0.1))
    assert as_json("diff", new, old)["verdict"]["outcome"] == "slower"
    assert as_json("diff", old, old)["waits"] is None
    assert gated.stdout.startswith("Gate passed") and "waiting rose" in gated.stderr
