"""Findings, waits, the timeline, and the filters of the report."""

import re

import duckdb
import pytest
from reporting import (
    NAMES,
    THREADS,
    VIEWS,
    figure,
    figures,
    flame_boxes,
    recorded_report,
)
from selenium.webdriver.common.keys import Keys
from support import (
    FIXTURES,
    as_json,
    dynoscope,
    line_marked,
    open_folder,
    rows,
    single_value,
)

pytest_plugins = ["report_fixtures"]

SHIFTS = FIXTURES / "sampled/shifts.cpp"


def cost_where(report, condition):
    query = f"SELECT coalesce(sum(cost), 0) FROM samples WHERE {condition}"
    return single_value(open_folder(report.parent), query)


def in_time(argument):
    start, end = (round(float(seconds) * 1e9) for seconds in argument.split(","))
    return f"time >= {start} AND time < {end}"


def thread_named(report, name):
    query = f"SELECT tid FROM threads WHERE name = '{name}'"
    return single_value(open_folder(report.parent), query)


def extent_of_timeline(page):
    slider = page.one("#range-end")
    return [float(slider.get_attribute(f"aria-value{end}")) for end in ("min", "max")]


def total_shown(page):
    return flame_boxes(page)[()][0][0]


def test_a_finding_is_on_the_overview_at_its_line_and_at_its_function(page, libraries):
    advice = as_json("advise", libraries.parent)["findings"][0]
    words = [advice[key].replace("`", "") for key in ("detail", "remedy")]
    page.open(libraries)

    assert page.is_in_view(".finding")
    assert page.texts(".finding .detail, .finding .remedy")[:2] == words
    page.follow(f"threads.cpp:{line_marked(THREADS, 'costly')}", within=".finding")
    assert page.texts("#lines .chosen + tr :is(.detail, .remedy)") == words
    assert page.texts("#code .chosen td")[1] == f"{advice['address']:x}"
    page.back()
    page.follow("look_up(long)", within=".finding")
    assert page.texts(".finding .detail, .finding .remedy")[:2] == words


def test_findings_say_that_they_are_of_the_whole_run(page, sampled):
    page.open(sampled)
    assert page.all(".unfiltered") == []
    places = [link.get_dom_attribute("href") for link in page.all(".finding a")[:2]]

    for place in ["#overview?", *places]:
        page.go(f"{place}&time=0,0.05")
        assert page.all(".finding") != []
        assert page.text(".unfiltered").startswith("Findings are of the whole run")


def test_a_wait_leads_from_the_overview_and_the_flames_to_its_line(page, shifts):
    place = f"shifts.cpp:{line_marked(SHIFTS, 'sleeps')}"
    page.open(shifts)

    waits = {
        row.cells[2]: row.cells for row in page.rows_under("Where your lines wait")
    }
    assert figure(waits[place][0]).value > 150e6
    assert "idle threads" in page.text()

    page.follow("Flame graph", within="nav")
    assert "usleep" not in page.texts("#boxes a")
    page.follow("Waiting")
    assert "epoll_wait" not in page.texts("#boxes a")
    page.follow("usleep", within="#boxes")
    page.follow(place, within="#zoomed")
    assert page.text("#lines .chosen .wait") == waits[place][1]


def test_a_run_without_waits_or_times_offers_neither(page, libraries):
    page.open(libraries, "flame?by=wait&time=0,1&thread=1")

    assert "Waiting" not in page.texts("main a")
    for selector in ("#timeline", "#thread", "#filters"):
        assert not page.one(selector).is_displayed()
    assert (
        total_shown(page) == as_json("lines", libraries.parent)["paths"]["total_cost"]
    )


def test_the_timeline_shows_when_each_thread_ran_and_waited(page, shifts):
    """The middle of each lane, at a time when the first thread sleeps."""
    asleep = single_value(
        open_folder(shifts.parent),
        f"""SELECT min(time) / 1e9 FROM samples JOIN stacks USING (stack_id)
        WHERE wait > 0 AND own_line = {line_marked(SHIFTS, "sleeps")}""",
    )
    page.open(shifts)
    lanes = [name.split()[0] for name in page.texts("#lane-names > *")]
    start, end = extent_of_timeline(page)
    kinds = page.evaluate(f"""[...byId('lanes').children].map(lane => {{
        const box = lane.getBoundingClientRect();
        const times = Array.from({{length: 40}}, (_, n) => {asleep} + 0.05 + n / 500);
        const lefts = times.map(time => box.width * (time - {start}) / {end - start});
        return lefts.map(left => document
          .elementsFromPoint(box.left + left, box.top + 9)
          .find(one => one.tagName === 'path')?.getAttribute('class'));
    }})""")

    seen = dict(zip(lanes, map(set, kinds), strict=True))
    assert seen["program"] == {"wait"}
    assert seen["idler"] == {"idle"}
    assert "cost" in seen["builder"]


def test_a_dragged_range_is_in_the_url_and_filters(page, shifts):
    page.open(shifts, "flame")
    start, end = extent_of_timeline(page)

    page.drag("#track", 0.95, 0.75)

    time = page.state()["time"]
    bounds = [(float(bound) - start) / (end - start) for bound in time.split(",")]
    assert bounds == pytest.approx([0.75, 0.95], abs=0.01)
    assert total_shown(page) == cost_where(shifts, in_time(time))
    assert "sort_early()" not in page.texts("#boxes a")
    page.reload()
    assert total_shown(page) == cost_where(shifts, in_time(time))

    page.drag("#track", 0.5, 0.5)
    assert page.state()["time"] == time
    page.back()
    assert total_shown(page) == cost_where(shifts, "true")


def test_the_keyboard_chooses_a_range(page, shifts):
    page.open(shifts, "flame")
    [step] = figures(page.text("#timeline summary"))
    start, end = extent_of_timeline(page)
    page.one("#lane-names a:last-child").send_keys(Keys.TAB)

    page.press(Keys.PAGE_UP + Keys.RIGHT * 2 + Keys.TAB + Keys.LEFT * 3)

    time = page.state()["time"]
    seconds = step.value / 1e9
    bounds = list(map(float, time.split(",")))
    assert bounds == pytest.approx([start + 12 * seconds, end - 3 * seconds])
    assert total_shown(page) == cost_where(shifts, in_time(time))
    assert page.focused().get_attribute("id") == "range-end"
    page.press(Keys.ESCAPE)
    assert "time" not in page.state()


def test_a_time_between_steps_is_widened_and_shown_so(page, shifts):
    page.open(shifts, "flame?time=0.10004,0.19996")

    assert page.text("#clear-time") == "0.1 s to 0.2 s"
    assert total_shown(page) == cost_where(shifts, in_time("0.1,0.2"))


@pytest.mark.parametrize(
    "part", ["time=50,60", "thread=1", "time=2,1&in=99", "time=.,x"]
)
def test_a_filter_that_leaves_nothing_or_is_garbled_does_no_harm(page, shifts, part):
    page.open(shifts)

    for view in VIEWS:
        page.go(f"{view}?{part}")
        assert not re.search("NaN|undefined|Infinity", page.one("body").text)


def test_filters_hold_in_every_view_stay_in_sight_and_can_be_cleared(page, shifts):
    builder = thread_named(shifts, "builder")
    page.open(shifts, "overview?time=0.1,0.6")
    page.follow("builder", within="#lane-names")
    page.choose("#binary", "program")
    filters = page.state()
    chips = ["0.1 s to 0.6 s", f"builder {builder}", "program"]

    for view in page.texts("nav a"):
        page.follow(view, within="nav")
        page.evaluate("scrollTo(0, 9999)")
        assert (page.state(), page.texts(".chip")) == (filters, chips)
        assert page.is_in_view("#clear-thread")
        assert "sort_early" not in page.text()
    page.follow("Functions", within="nav")
    assert set(page.texts("main td .place")) == {"program"}
    page.follow("build_strings()")
    assert page.texts(".chip") == chips

    page.click("#clear-in")
    page.follow("Flame graph", within="nav")
    part = f"tid = {builder} AND {in_time('0.1,0.6')}"
    assert total_shown(page) == cost_where(shifts, part)
    page.follow("Clear all", within="#filters")
    assert not page.one("#filters").is_displayed()
    assert total_shown(page) == cost_where(shifts, "true")


def test_threads_are_summed_within_the_chosen_binary(page, shifts):
    expected = rows(
        open_folder(shifts.parent),
        """SELECT tid, sum(cost) FROM samples JOIN stacks s USING (stack_id)
        JOIN binaries b ON b.binary_id = s.binary_id
        WHERE path LIKE '%/libc.so.6' GROUP BY tid HAVING sum(cost) > 0""",
    )
    page.open(shifts, "binaries")

    page.choose("#binary", "libc.so.6")

    shown = {
        int(row.cells[5]): figure(row.cells[0]) for row in page.rows_under("Threads")
    }
    assert {tid: cost for tid, cost in shown.items() if cost != 0} == dict(expected)


def test_without_stacks_a_part_has_self_costs_and_says_what_it_lacks(page, tmp_path):
    report = recorded_report(tmp_path, SHIFTS, how="--no-stacks")
    listed = as_json("functions", report.parent, "--time", "0.6,0.7")["functions"]
    odd = next(row for row in listed if row["demangled"] == "odd(int)")

    page.open(report, "functions?time=0.6,0.7&q=odd(int)")
    [row] = page.rows()
    assert (figure(row.cells[0]), row.cells[2]) == (odd["self_cost"], "?")

    for view in (row.links[0], "flame?time=0.6,0.7", "own-lines?time=0.6,0.7"):
        page.go(view)
        assert page.all("#boxes, #callers, main .wide") == []
        _, *command = page.text(".unfiltered code").split()
        assert "--time" in command
        dynoscope(*command)


def test_an_older_folder_can_be_filtered_by_thread(page, tmp_path):
    folder = FIXTURES / "b385c17/sampled"
    query = (
        f"SELECT tid, sum(self_cost) FROM '{folder}/thread_stacks.parquet' GROUP BY 1"
    )
    tid, cost = rows(duckdb, query)[0]
    dynoscope("report", folder, "-o", tmp_path / "report.html")

    page.open(tmp_path / "report.html", f"flame?thread={tid}")

    assert total_shown(page) == cost
    page.follow("Functions", within="nav")
    assert {row.cells[3] for row in page.rows()} == {"?"}


def test_a_small_file_has_longer_steps_or_no_timeline_and_says_so(
    page, shifts, tmp_path
):
    report = tmp_path / "small.html"
    too_small = dynoscope("report", shifts.parent, "--max-size", "9k", status=1)
    [least] = re.findall(r"takes ([\d,]+) bytes", too_small.stderr)
    least = int(least.replace(",", ""))

    outcomes = []
    for size in range(least, shifts.stat().st_size, 2000):
        dynoscope("report", shifts.parent, "--max-size", size, "-o", report)
        assert report.stat().st_size <= size
        page.open(report, "flame?time=0.2,0.6")
        notes = page.texts("footer .missing")
        if not notes:
            break
        outcomes.append(notes[0])
        is_filtered = page.one("#timeline").is_displayed()
        assert is_filtered == ("longer steps" in notes[0]) == bool(page.all(".chip"))
        part = in_time("0.2,0.6") if is_filtered else "true"
        assert total_shown(page) == cost_where(shifts, part)

    assert "left out" in outcomes[0]
    assert "longer steps" in outcomes[-1]


def test_a_report_of_a_part_does_not_call_it_the_whole_run(page, shifts, tmp_path):
    dynoscope("report", shifts.parent, "--time", "0.55,", "-o", tmp_path / "part.html")

    page.open(tmp_path / "part.html")

    assert page.text("#facts").startswith("What --time leaves")
    assert figures(page.text("#facts"))[0] == cost_where(shifts, "time >= 0.55e9")
    assert "sort_early()" not in page.texts(NAMES)
