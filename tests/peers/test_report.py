"""The trails that a person follows through the HTML report, in Chromium."""

import re
import shutil

import pytest
from reporting import NAMES, STEPS, THREADS, VIEWS, recorded_report, report_of
from selenium.webdriver.common.keys import Keys
from support import (
    DEMO_INPUTS,
    FIXTURES,
    FLOW,
    ROUNDS,
    as_json,
    dynoscope,
    line_marked,
    run,
    truth,
)

pytest_plugins = ["report_fixtures"]

# This name has `:` where HTML has `=`, because objcopy splits its argument at `=`.
MARKUP = "<img src:x onerror:alert(1)><!--"
MARKUP_LINE = 'for (long i = 0; i < n; i++) sink += i; // </script><img src="x">'


def test_it_opens_on_the_costly_line_and_leads_to_its_code(page, libraries):
    planted = line_marked(THREADS, "costly")
    page.open(libraries)
    assert page.texts("main a.place")[0] == f"threads.cpp:{planted}"

    page.follow("threads.cpp:")
    assert page.text("#lines .chosen").endswith("// costly")
    assert page.is_in_view("#lines .chosen")
    assert "call" in page.text("#code")

    page.follow("", within="#code .block")
    assert page.is_in_view("#code .chosen")
    assert f"threads.cpp:{planted}" in page.texts("#code a.place")


def test_it_opens_on_the_gains_of_promotion_and_layout(page, flow):
    inputs = (FLOW, "-p", FIXTURES / "flow.preagg")
    made_direct = sum(
        site["promoted_executions"] for site in as_json("icp", *inputs)["sites"]
    )
    taken = as_json("layout", *inputs)["after"]["branches_taken"]

    page.open(flow)

    assert f"makes {made_direct:,} indirect calls and jumps direct" in page.text()
    assert f"{taken:,}" in page.texts("main td")


def test_a_function_opens_at_its_hottest_block_with_the_traced_counts(page, flow):
    page.open(flow, "functions")
    page.follow("nested_loops")

    count, address, _ = page.texts("#code .chosen td")
    assert int(count) == ROUNDS * 3 * 7 == truth(FLOW)[int(address, 16)]
    assert page.is_in_view("#code .chosen")
    assert page.texts("#callers a") == ["main"]
    assert page.texts("#callers td")[0] == str(ROUNDS)


def test_a_cold_function_has_code_callers_and_callees(page, many):
    page.open(many, "functions?q=step7()")
    page.follow("step7()")

    assert page.texts("#callers a") == ["main"]
    assert page.texts("#callees td")[0] == "7"
    assert "look_it_up" in page.text("#code")


def test_search_takes_what_show_takes(page, many):
    symbols = run("nm", many.parent.parent / "program").stdout
    [(address, symbol)] = re.findall(r"(\w+) W (\w*look_it_up\w*)", symbols)
    inside = int(address, 16) + 1

    for text in (
        "look_it_up",
        "look_it_up ",
        "LOOK_IT",
        symbol,
        hex(inside),
        f"{inside:x}",
    ):
        page.open(many, "functions?in=0")
        page.type("#search", text)
        assert page.texts(NAMES) == ["look_it_up<…>()"], text


def test_reload_and_back_keep_the_view(page, flow):
    page.open(flow)
    page.type("#search", "nested")
    page.follow("nested_loops")

    page.reload()
    assert page.text("h2") == "nested_loops"
    page.back()
    assert page.texts(NAMES) == ["nested_loops"]
    assert page.one("#search").get_property("value") == "nested"
    page.back()
    assert page.text("h2") == "Where the cost is"


def test_a_long_list_has_pages_and_starts_at_its_top(page, many):
    page.open(many, "functions?q=step&in=0")
    seen = page.texts(NAMES)
    for _ in range(2):
        page.follow("Next")
        seen += page.texts(NAMES)
    assert seen == [f"step{n}()" for n in range(STEPS, 0, -1)]

    page.evaluate("window.scrollTo(0, 500)")
    assert page.evaluate("scrollY") > 0
    page.evaluate("document.getElementById('sort-self').click()")
    page.settle()
    assert page.evaluate("scrollY") == 0
    assert page.texts(NAMES)[0] == "step1()"


def test_a_promotion_site_leads_to_its_line_and_its_target(page, tmp_path):
    page.open(report_of(tmp_path, *DEMO_INPUTS), "promotion")

    page.follow("Circle::area()")
    assert page.text("h2") == "Circle::area() const"
    page.back()
    page.follow("shapes.cpp:25")
    assert page.text("#lines .chosen a") == "25"
    assert "call" in page.text("#code")


def test_the_flame_graph_zooms_searches_and_inverts(page, flow):
    functions = as_json("functions", flow.parent)["functions"]
    nested = next(row for row in functions if row["name"] == "nested_loops")
    page.open(flow, "flame")
    whole_width = page.one("#boxes a").size["width"]

    page.type("#find", "NESTED", Keys.ENTER)
    assert page.texts("#boxes .match") == ["nested_loops"]
    page.follow("nested_loops", within="#boxes")
    assert page.one("#boxes .match").size["width"] == whole_width
    assert f"{nested['inclusive_cost']:,}" in page.text("#zoomed")

    page.follow("Inverted")
    page.follow("nested_loops", within="#boxes")
    assert page.texts("#boxes a")[:3] == ["all", "nested_loops", "main"]
    page.follow("nested_loops", within="#zoomed")
    assert page.text("h2") == "nested_loops"


def test_a_large_graph_is_folded_and_zoomed(page, libraries):
    blocks = len(as_json("show", libraries.parent, "malloc")["blocks"])
    page.open(libraries, "functions?q=__libc_malloc")
    page.follow("", within="main tbody")
    assert len(page.all("#graph rect")) < blocks

    page.follow("All", within="main .switch")
    assert len(page.all("#graph rect")) == blocks
    height = page.one("#graph svg").size["height"]
    page.follow("50%")
    assert page.one("#graph svg").size["height"] == pytest.approx(height / 2, abs=1)


def test_the_keyboard_sorts_and_opens(page, flow):
    page.open(flow, "functions")

    def tab_to(text):
        for _ in range(20):
            page.press(Keys.TAB)
            if page.focused().text == text:
                return page.press(Keys.ENTER)
        raise AssertionError(f"Tab does not reach {text}")

    tab_to("calls")
    assert page.texts(NAMES)[0] == "leaf"
    tab_to("leaf")
    assert page.text("h2") == "leaf"


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("report", ["libraries", "sampled"])
def test_a_narrow_dark_window_is_readable(page, request, report, view):
    page.open(request.getfixturevalue(report), view, width=700, scheme="dark")

    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    widths = "[...document.querySelectorAll('td.text')].map(cell => cell.offsetWidth)"
    assert min(page.evaluate(widths), default=700) > 60
    background = page.one("body").value_of_css_property("background-color")
    assert max(map(int, re.findall(r"\d+", background)[:3])) < 50


def test_binaries_share_one_scale_and_can_be_chosen(page, libraries):
    page.open(libraries, "binaries")

    def darkest(name):
        [figure] = [f for f in page.all("figure") if f.text.startswith(name)]
        fills = (
            "return [...arguments[0].querySelectorAll('rect')].map(r => r.style.fill)"
        )
        fills = page.driver.execute_script(fills, figure)
        return min(sum(map(int, re.findall(r"\d+", fill))) for fill in fills)

    assert darkest("libc.so") < darkest("libm.so") - 50
    assert "Colour is the share of the whole run" in page.text()

    page.follow("Functions", within="nav")
    page.choose("#binary", "libc.so.6")
    assert set(page.texts("main td .place")) == {"libc.so.6"}


def test_samples_are_shown_as_time_and_callers_come_from_stacks(page, sampled):
    page.open(sampled, "functions")

    headings = set(page.texts("th"))
    assert {"self time", "samples"} <= headings
    assert not {"calls", "self instructions"} & headings

    page.follow("", within="main tbody")
    assert page.texts("#callers a") != []
    assert "ms" in page.text("#code")
    assert " ran " not in page.text("#code")


@pytest.mark.parametrize(("how", "depth"), [("--exact", 20), ("--frequency=2000", 36)])
def test_a_recursion_costs_no_more_than_the_run(page, tmp_path, how, depth):
    source = tmp_path / "fib.cpp"
    source.write_text(f"""
        long fib(int n) {{ return n < 2 ? n : fib(n - 1) + fib(n - 2); }}
        int main() {{ return fib({depth}) == 0; }}""")
    page.open(recorded_report(tmp_path, source, how=how), "functions?q=fib(int)")

    page.follow("fib(int)")

    assert set(page.texts("#callers a")) == {"main", "fib(int)"}
    shares = re.findall(r"([\d.]+)%", " ".join(page.texts("#callers td, #callees td")))
    assert 0 < max(map(float, shares)) <= 100


def test_markup_in_a_symbol_a_path_and_a_line_stays_text(page, tmp_path):
    source = tmp_path / f"{MARKUP}&#1.cpp"
    source.write_text(f"""volatile long sink;
        extern "C" __attribute__((noipa)) void work(long n) {{
          {MARKUP_LINE}
        }}
        int main() {{ work(1000000); }}""")
    program = tmp_path / "<b>program"
    run("g++", "-O1", "-g", source, "-o", program)
    run("objcopy", f"--redefine-sym=work={MARKUP}", program)
    dynoscope("record", "--exact", "-o", tmp_path / "out", program)
    dynoscope("report", tmp_path / "out")

    for view in VIEWS:
        page.open(tmp_path / "out/report.html", view)
        assert page.all("img, b") == []
    page.follow("Overview", within="nav")
    assert MARKUP_LINE in page.texts("main code")
    page.follow(f"{source.name}:3")
    assert page.text("#lines .chosen .text").strip() == MARKUP_LINE
    page.follow(MARKUP)
    assert page.text("h2") == MARKUP
    assert page.all("img, b") == []


def test_files_of_one_name_are_told_apart(page, tmp_path):
    loop = "for (volatile long i = 0; i < 99999; i++);"
    for folder in ("left", "right"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "util.c").write_text(f"void {folder}(void) {{ {loop} }}")
    main = "void left(void), right(void); int main() { left(); right(); }"
    (tmp_path / "main.c").write_text(main)
    run("gcc", "-O1", "-g", "left/util.c", "right/util.c", "main.c", cwd=tmp_path)
    dynoscope("record", "--exact", "-o", "out", "./a.out", cwd=tmp_path)
    dynoscope("report", tmp_path / "out")

    page.open(tmp_path / "out/report.html")
    assert {"left/util.c:1", "right/util.c:1"} <= set(page.texts("main a"))

    page.open(tmp_path / "out/report.html", "source?file=unknown.c")
    assert "No line of such a file" in page.text()


def test_what_was_cut_to_fit_names_the_command_that_shows_it(page, many, tmp_path):
    report = tmp_path / "small.html"
    limit = many.stat().st_size * 2 // 3
    dynoscope("report", many.parent, "--max-size", limit, "-o", report)
    assert report.stat().st_size <= limit

    page.open(report, "functions?q=step450()")
    page.follow("step450()")
    assert page.all("#code") != []
    page.open(report, "functions?q=step1()")
    page.follow("step1()")
    assert page.texts("#callers a") == ["main"]
    _, *command = page.text(".missing code").split()
    assert dynoscope(*command).stdout.startswith("step1()")

    too_small = dynoscope("report", many.parent, "--max-size", "9k", status=1)
    [least] = re.findall(r"takes ([\d,]+) bytes", too_small.stderr)
    dynoscope("report", many.parent, "--max-size", least, "-o", report)
    assert report.stat().st_size == int(least.replace(",", ""))


def test_a_folder_of_the_first_release_keeps_its_code(page, tmp_path):
    shutil.copytree(FIXTURES / "version-1/out", tmp_path / "out")
    dynoscope("report", tmp_path / "out")

    for view in VIEWS:
        page.open(tmp_path / "out/report.html", view)
    page.follow("Flame graph", within="nav")
    assert "has no call paths" in page.text()
    page.follow("Functions", within="nav")
    page.follow("nested_loops")
    assert page.texts("#code .chosen td")[0] == str(ROUNDS * 3 * 7)


@pytest.mark.parametrize(
    "folder", ["version-1/sampled", "b385c17/exact", "b385c17/sampled"]
)
def test_older_folders_open_in_every_view(page, tmp_path, folder):
    dynoscope("report", FIXTURES / folder, "-o", tmp_path / "report.html")

    for view in VIEWS:
        page.open(tmp_path / "report.html", view)
        assert not re.search("NaN|undefined", page.text("body > main"))
    page.go("overview")
    assert "has no findings" in page.text()
    assert not page.one("#timeline").is_displayed()
    page.go("functions")
    page.follow("", within="main tbody")
    assert page.is_in_view("#code .chosen")


@pytest.mark.parametrize("report", ["libraries", "sampled"])
def test_the_first_view_needs_no_glossary(page, request, report):
    page.open(request.getfixturevalue(report))

    shown = page.one("body").text.lower()
    for word in ("attached", "density", "imbalance", "promot", "hits", "plain samples"):
        assert word not in shown


def test_a_folder_without_a_profile_lists_functions_without_counts(page, tmp_path):
    report = report_of(tmp_path, FLOW)

    for view in VIEWS:
        page.open(report, view)
        assert "NaN" not in page.text()
    page.follow("Overview", within="nav")
    page.follow("nested_loops")
    assert "self instructions ?" in page.text()
    assert "No profile" in page.text("footer")
