"""The trails that a person follows through the HTML report, in Chromium."""

import re
import shutil

import pytest
from browser import open_browser
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from support import (
    DEMO_INPUTS,
    FIXTURES,
    FLOW,
    ROUNDS,
    as_json,
    dynoscope,
    line_marked,
    open_folder,
    rows,
    run,
    truth,
)

# This name has `:` where HTML has `=`, because objcopy splits its argument at `=`.
MARKUP = "<img src:x onerror:alert(1)><!--"
MARKUP_LINE = 'for (long i = 0; i < n; i++) sink += i; // </script><img src="x">'
THREADS = FIXTURES / "planted/threads.cpp"
NAMES = "main td a[href^='#function?']"
STEPS = 450
VIEWS = ["", "flame", "functions", "source", "promotion", "binaries"]


@pytest.fixture(scope="module")
def browser():
    with open_browser() as page:
        yield page


@pytest.fixture
def page(browser):
    yield browser
    assert browser.driver.get_log("browser") == []


def report_of(folder, *inputs):
    dynoscope("analyze", *inputs, "-o", folder)
    dynoscope("report", folder)
    return folder / "report.html"


def recorded_report(folder, source, *arguments, how="--exact"):
    program = folder / "program"
    run("g++", "-O1", "-g", "-pthread", source, "-o", program)
    dynoscope("record", how, "-o", folder / "out", program, *arguments)
    dynoscope("report", folder / "out")
    return folder / "out/report.html"


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    inputs = (FLOW, "-p", FIXTURES / "flow.preagg", "--tables", "all")
    return report_of(tmp_path_factory.mktemp("flow"), *inputs)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    return recorded_report(tmp_path_factory.mktemp("libraries"), THREADS, 5_000)


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampled")
    return recorded_report(folder, THREADS, 300_000, how="--frequency=2000")


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Step N calls a helper N times, and the helper's name follows a long type."""
    folder = tmp_path_factory.mktemp("many")
    steps = "".join(
        f"KEPT void step{n}() {{ for (int i = 0; i < {n}; i++) look_it_up<Wide>(); }}\n"
        for n in range(1, STEPS + 1)
    )
    (folder / "many.cpp").write_text(f"""
        #define KEPT __attribute__((noipa))
        template <class... T> struct {"LongName" * 40} {{}};
        using Wide = {"LongName" * 40}<int, char>;
        template <class T> KEPT {"LongName" * 40}<T> *look_it_up() {{ return 0; }}
        {steps}
        int main() {{ {"".join(f"step{n}();" for n in range(1, STEPS + 1))} }}""")
    return recorded_report(folder, folder / "many.cpp")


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
    whole_width = page.one("#flame a").size["width"]

    page.type("#find", "NESTED", Keys.ENTER)
    assert page.texts("#flame .match") == ["nested_loops"]
    page.follow("nested_loops", within="#flame")
    assert page.one("#flame .match").size["width"] == whole_width
    assert f"{nested['inclusive_cost']:,}" in page.text("#zoomed")

    page.follow("Inverted")
    page.follow("nested_loops", within="#flame")
    assert page.texts("#flame a")[:3] == ["all", "nested_loops", "main"]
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
            if page.driver.switch_to.active_element.text == text:
                return page.press(Keys.ENTER)
        raise AssertionError(f"Tab does not reach {text}")

    tab_to("hits")
    assert page.texts(NAMES)[0] == "leaf"
    tab_to("leaf")
    assert page.text("h2") == "leaf"


@pytest.mark.parametrize("view", VIEWS)
def test_a_narrow_dark_window_is_readable(page, libraries, view):
    page.open(libraries, view, width=700, scheme="dark")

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
    Select(page.one("#binary")).select_by_visible_text("libc.so.6")
    page.settle()
    assert set(page.texts("main td .place")) == {"libc.so.6"}


def test_samples_are_shown_as_time_and_callers_come_from_stacks(page, sampled):
    page.open(sampled, "functions")

    headings = set(page.texts("th"))
    assert {"time", "samples"} <= headings
    assert not {"hits", "instructions"} & headings
    assert "not how often code ran" in page.text("footer")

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


def test_a_thread_has_its_own_flame_graph(page, sampled):
    database = open_folder(sampled.parent)
    by_thread = "SELECT tid, sum(self_cost) FROM {} GROUP BY 1 ORDER BY 2 DESC, 1"
    costs = rows(database, by_thread.format("threads"))
    assert rows(database, by_thread.format("thread_stacks")) == costs
    page.open(sampled, "binaries")

    page.follow("looker")

    assert (
        page.one("#flame a")
        .get_attribute("title")
        .startswith(f"all\ntime {costs[0][1] / 1e6:.2f} ms")
    )
    assert "main" not in page.texts("#flame a")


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
    dynoscope("diff", *folders, *gate, "--html", report, status=3)
    # A store, an addition, a comparison and a branch.
    growth = f"+{2000 * 4:,}"

    page.open(report)
    assert "The gate on instructions tripped" in page.text()
    page.follow("work.cpp:3")
    assert page.text("#lines .chosen .share") == growth
    page.follow("work(long)")
    assert page.text("#change .share") == growth
    page.follow("Flame graph", within="nav")
    page.follow("Before")
    page.follow("work(long)", within="#flame")
    red, _, blue = re.findall(
        r"\d+", page.all("#flame a")[-1].value_of_css_property("background-color")
    )[:3]
    assert int(red) > int(blue) + 50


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


def test_a_folder_without_a_profile_lists_functions_without_counts(page, tmp_path):
    report = report_of(tmp_path, FLOW)

    for view in VIEWS:
        page.open(report, view)
        assert "NaN" not in page.text()
    page.follow("Overview", within="nav")
    page.follow("nested_loops")
    assert "self instructions ?" in page.text()
    assert "No profile" in page.text("footer")
