"""Every figure of every view of the report, against the tables."""

import random

import pytest
from browser import state_of
from report_views import Views
from reporting import figure, figures, flame_boxes, report_of, report_of_code
from support import DEMO, as_json, dynoscope, open_folder, rows, single_value

pytest_plugins = ["report_fixtures"]


@pytest.fixture(scope="module")
def branch_stacks(tmp_path_factory):
    """Samples about a tenth of the demo's branches, and of the runs between them."""
    folder = tmp_path_factory.mktemp("branch_stacks")
    chance = random.Random(1)
    lines = ["E cycles:u"]
    for line in DEMO.with_suffix(".preagg").read_text().splitlines():
        kind, start, end, count, *mispredicts = line.split()
        sampled = round(int(count) * chance.uniform(0.09, 0.11))
        if sampled > 0:
            lines.append(f"{kind} {start} {end} {sampled}" + " 0" * len(mispredicts))
    (folder / "stacks.preagg").write_text("\n".join([*lines, ""]))
    inputs = (DEMO, "-p", folder / "stacks.preagg", "--source", DEMO.parent)
    return report_of(folder / "out", *inputs)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("libraries", "exact"),
        ("shifts", "plain_samples"),
        ("branch_stacks", "branch_samples"),
    ],
)
def test_every_figure_is_that_of_the_tables(page, request, name, kind):
    report = request.getfixturevalue(name)
    views = Views(page, report, report.parent)

    assert views.kind == kind
    views.check_all()


@pytest.mark.parametrize("filters", [["time"], ["tid"], ["time", "tid"]])
def test_a_filtered_figure_is_that_of_the_command_line(page, shifts, tmp_path, filters):
    """The time ends in the middle of the sleep, or starts there."""
    main = single_value(open_folder(shifts.parent), "SELECT max(pid) FROM threads")
    values = {"time": "0.41,0.73" if "tid" in filters else "0.1,0.39", "tid": main}
    flags = [f"--{name}={values[name]}" for name in filters]
    dynoscope("analyze", "-p", shifts.parent, *flags, "-o", tmp_path / "part")
    part = {name.replace("tid", "thread"): values[name] for name in filters}

    Views(page, shifts, tmp_path / "part", **part).check_all()


TWO_STEPS = """#include <cstring>
    volatile long sink, rounds = %d, bytes = %d;
    char buffer[1 << 16];
    KEPT void count() {
      for (long i = 0; i < rounds; i++) sink = i;
    }
    KEPT void measure() {
      memset(buffer, 1, bytes);
      for (int i = 0; i < 100; i++) sink = strlen(buffer + sink %% 2);
    }
    int main() { count(); measure(); }"""


def test_every_figure_of_a_change_is_that_of_the_tables(page, tmp_path):
    old = report_of_code(tmp_path / "old", TWO_STEPS % (20_000, 60_000)).parent
    new = report_of_code(tmp_path / "new", TWO_STEPS % (90_000, 20_000)).parent
    dynoscope("diff", old, new, "--html", tmp_path / "change.html")
    databases = [open_folder(old), open_folder(new)]

    def changes(query):
        before, now = (dict(rows(database, query)) for database in databases)
        pairs = {key: (before.get(key, 0), now.get(key, 0)) for key in before | now}
        return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}

    def with_growth(query):
        return {
            key: [before, now, now - before, (now - before) / before if before else []]
            for key, (before, now) in changes(query).items()
        }

    def amounts(row):
        before, now, growth, percent, _ = row.cells
        return [*map(figure, (before, now, growth)), (figures(percent) or [[]])[0]]

    page.open(tmp_path / "change.html")
    [(before, now, _, growth)] = with_growth(
        "SELECT 1, sum(self_cost) FROM stacks"
    ).values()
    assert figures(page.text("h2")) == [growth]
    assert figures(page.text("#verdict")) == [before, now, growth]
    counters = (
        "SELECT replace(counter, '_', ' '), sum(value) FROM dyno_stats GROUP BY 1"
    )
    assert {
        row.cells[-1]: tuple(map(figure, row.cells[:2]))
        for row in page.rows_under("Other totals")
    } == changes(counters)

    own_costs = with_growth("SELECT line, own_cost FROM source_lines WHERE is_own")
    lines = {
        int(state_of(row.links[0])["line"]): row for row in page.rows_under("Your")
    }
    assert {line: amounts(row) for line, row in lines.items()} == own_costs
    page.go(lines[6].links[0])
    assert list(map(figure, page.texts("#lines .growth"))) == [
        own_costs[line][2] for line in sorted(own_costs)
    ]

    page.go("change?all=functions")
    by_name = (
        "SELECT demangled, sum({}_cost) FROM functions WHERE self_cost > 0 GROUP BY 1"
    )
    listed = {row.cells[-1]: row for row in page.rows_under("Functions")}
    assert {name: amounts(row) for name, row in listed.items()} == with_growth(
        by_name.format("self")
    )
    inclusive = with_growth(by_name.format("inclusive"))
    for name in ("count()", "measure()", "main"):
        page.go(f"functions?q={name}")
        page.follow(name)
        before, now, growth, percent = inclusive[name]
        assert figures(page.text("#function-change p")) == [
            before,
            now,
            percent,
            growth,
        ]

    for side, folder in (("old", old), ("", new)):
        page.go(f"flame?side={side}")
        widths = {
            path[-1]: box[0][0] for path, box in flame_boxes(page).items() if path
        }
        for function in as_json("functions", folder, "--top", 0)["functions"]:
            if function["demangled"] in ("count()", "measure()", "main"):
                assert widths[function["demangled"]] == function["inclusive_cost"]
