"""The report of `diff --html`."""

import re

import pytest
from reporting import figure, figures, flame_boxes, recorded_report, report_of_code
from support import (
    FIXTURES,
    FLOW,
    analyze,
    dynoscope,
    function_addresses,
    open_folder,
    run,
    single_value,
)

pytest_plugins = ["report_fixtures"]

TRIPPED = 3
# One pass of these loops: a store, an addition, a comparison and a branch.
PASS = 4


def change_of(folder, old, new, *flags, status=0):
    sides = [report_of_code(folder / "old", old), report_of_code(folder / "new", new)]
    folders = [report.parent for report in sides]
    dynoscope("diff", *folders, *flags, "--html", folder / "change.html", status=status)
    return folder / "change.html"


def test_a_change_leads_to_the_line_that_made_it(page, tmp_path):
    """The new build does the loop 3,000 times, and the old 1,000 times."""
    for side, rounds in (("old", 1000), ("new", 3000)):
        source = tmp_path / side / "work.cpp"
        source.parent.mkdir()
        source.write_text(f"""volatile long sink, rounds = {rounds};
            __attribute__((noipa)) void work(long n) {{
              for (long i = 0; i < n; i++) sink = i;
            }}
            int main() {{ work(rounds); }}""")
        recorded_report(source.parent, source)
    folders = (tmp_path / "old/out", tmp_path / "new/out")
    report = tmp_path / "change.html"
    gate = ("--function", "^work", "--fail-above", "instructions=5")
    dynoscope("diff", *folders, *gate, "--html", report, status=TRIPPED)
    growth = f"+{2000 * PASS:,}"

    page.open(report)
    assert "The gate on instructions tripped" in page.text()
    page.follow("work.cpp:3")
    assert page.text("#lines .chosen .share") == growth
    page.follow("work(long)")
    assert page.text("#function-change .share") == growth
    page.follow("Flame graph", within="nav")
    page.follow("Before")
    page.follow("work(long)", within="#boxes")
    red, _, blue = re.findall(
        r"\d+", page.all("#boxes a")[-1].value_of_css_property("background-color")
    )[:3]
    assert int(red) > int(blue) + 50


TEMPLATE = """volatile long sink, rounds[] = {%d, %d, %d};
    template <int N> KEPT void spin(long n) {
      for (long i = 0; i < n; i++) sink = i;
    }
    int main() { spin<0>(rounds[0]); spin<1>(rounds[1]); %s }"""


def test_a_line_of_a_template_shows_the_sum_of_its_instances(page, tmp_path):
    old, new = TEMPLATE % (1000, 2500, 0, ""), TEMPLATE % (1_501_000, 1000, 0, "")
    page.open(change_of(tmp_path, old, new))

    [row] = page.rows_under("Your lines")
    assert figure(row.cells[2]) == 6_000_000 - 6_000
    page.follow("work.cpp:4")
    assert page.text("#lines .chosen .growth") == "+5,994,000"


def test_an_instance_that_is_gone_counts_for_its_line_where_that_moved(page, tmp_path):
    old = TEMPLATE % (1000, 1000, 50_000, "spin<2>(rounds[2]);")
    page.open(change_of(tmp_path, old, "\n\n" + TEMPLATE % (2000, 1000, 0, "")))
    query = "SELECT max(own_cost) FROM source_lines"
    before, now = (
        single_value(open_folder(tmp_path / side / "out"), query)
        for side in ("old", "new")
    )

    page.follow("work.cpp:6")

    assert figure(page.text("#lines .chosen .growth")) == now - before < 0


def test_inverted_flames_show_a_faster_function_as_faster(page, tmp_path):
    code = """volatile long sink;
        KEPT void work(long n) { for (long i = 0; i < n; i++) sink = i; }
        KEPT void %s() { work(%d); sink = 0; }
        int main() { %s(); }"""
    old, new = code % ("first", 500_000, "first"), code % ("second", 100_000, "second")
    report = change_of(tmp_path, old, new)

    for side in ("", "old"):
        page.open(report, f"flame?inverted=1&side={side}")
        shown, tint = flame_boxes(page)[("work(long)",)]
        assert (tint, shown[-1]) == ("blue", -0.8)
    page.follow("work(long)", within="#boxes")
    assert page.texts("#zoomed .place") == ["work.cpp:3"]


def test_a_callee_that_regressed_shows_in_the_change_of_its_caller(page, tmp_path):
    code = """volatile long sink, outer = %d, inner = %d;
        KEPT void helper(long n) { for (long i = 0; i < n; i++) sink = i; }
        KEPT void work(long n) {
          for (long i = 0; i < n; i++) sink = i;
          helper(inner);
          sink = 0;
        }
        int main() { work(outer); }"""
    scope = ("--function", "^work")
    page.open(change_of(tmp_path, code % (1000, 1000), code % (1045, 30_000), *scope))

    def change(name):
        query = f"SELECT inclusive_cost FROM functions WHERE demangled = '{name}'"
        before, now = (
            single_value(open_folder(tmp_path / side / "out"), query)
            for side in ("old", "new")
        )
        return [before, now, (now - before) / before]

    assert change("work(long)")[2] > 14
    assert figures(page.text("h2")) == change("work(long)")[2:]
    assert figures(page.text("#verdict")) == change("work(long)")
    page.follow("work(long)")
    for name in ("work(long)", "helper(long)"):
        assert page.text("h2") == name
        assert figures(page.text("#function-change p"))[:3] == change(name)
        page.follow("", within="#callees" if name == "work(long)" else "#callers")


def test_unchanged_counters_are_left_out(page, tmp_path):
    old, new = TEMPLATE % (1000, 1000, 0, ""), TEMPLATE % (2000, 1000, 0, "")
    gate = ("--binary", "program", "--fail-above", "calls=0")
    page.open(change_of(tmp_path, old, new, *gate))

    assert page.text("h2").startswith("Inclusive cost in instructions rose by")
    assert page.text(".gate").startswith("The gate on calls passed")
    totals = {row.cells[-1] for row in page.rows_under("Other totals")}
    assert "stores" in totals
    assert not totals & {"calls", "returns", "loads"}


def sampled_change(folder, *sides):
    run(
        "gcc",
        "-O1",
        "-g",
        "-fno-inline",
        f"{FLOW}.c",
        FLOW.with_name("other.c"),
        "-o",
        folder / "flow",
    )
    inputs = (folder / "flow", "--source", FLOW.parent)
    addresses = function_addresses(folder / "flow")
    for number, counts in enumerate(sides):
        lines = [f"S {addresses[name]:x} {count}\n" for name, count in counts.items()]
        profile = folder / f"{number}.preagg"
        profile.write_text("".join(["E cpu-clock\n", *lines]))
        analyze(folder / str(number), *inputs, "-p", profile)
    dynoscope("diff", folder / "0", folder / "1", "--html", folder / "change.html")
    return folder / "change.html"


@pytest.mark.parametrize(("leaf", "changed"), [(1_050, []), (2_000, ["leaf"])])
def test_nothing_within_the_noise_shows_as_a_change(page, tmp_path, leaf, changed):
    """Three standard errors of the difference of two counts of 10,000 are 424."""
    old = {"nested_loops": 10_000, "run_switch": 10_000, "leaf": 1_000}
    new = {"nested_loops": 10_300, "run_switch": 9_800, "leaf": leaf}
    page.open(sampled_change(tmp_path, old, new))

    assert page.text("h2").startswith("No change beyond the noise") == (not changed)
    assert [row.cells[-1] for row in page.rows_under("Functions")] == changed
    assert len(page.rows_under("Your lines")) == len(changed)
    assert page.rows_under("Other totals") == []

    for direction in ("", "?inverted=1"):
        page.go(f"flame{direction}")
        boxes = flame_boxes(page).items()
        ends = {p[0 if direction else -1] for p, (_, tint) in boxes if tint != "grey"}
        assert ends == set(changed)
    page.go("functions?q=nested_loops")
    page.follow("nested_loops")
    assert page.text("#function-change") == "No change beyond the noise."


def test_a_cost_that_one_folder_lacks_is_no_change_from_nothing(page, tmp_path):
    """The first release had no inclusive costs."""
    folders = (FIXTURES / "version-1/out", FIXTURES / "b385c17/exact")
    dynoscope("diff", *folders, "--html", tmp_path / "change.html")
    page.open(tmp_path / "change.html", "functions")

    page.follow("nested_loops")

    assert page.text("#function-change").endswith("known in only one of the builds.")


def test_unlike_profiles_get_no_verdict(page, libraries, sampled, tmp_path):
    dynoscope(
        "diff", libraries.parent, sampled.parent, "--html", tmp_path / "diff.html"
    )

    page.open(tmp_path / "diff.html")

    assert page.text("h2") == "These runs cannot be compared"
    assert page.all("#verdict") == []


def test_a_change_says_that_filters_do_not_hold_for_it(page, shifts, tmp_path):
    dynoscope("diff", shifts.parent, shifts.parent, "--html", tmp_path / "change.html")

    for view in ("change", "flame"):
        page.open(tmp_path / "change.html", f"{view}?time=0.1,0.2&in=0")
        part, binary = page.texts(".unfiltered")
        assert part.startswith("Changes are of the whole run")
        assert binary.startswith("Changes are not limited to")
