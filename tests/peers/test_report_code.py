"""The report's pages of a function and of a source file."""

import pytest
from reporting import THREADS, figure, report_of, report_of_code
from support import (
    callgrind,
    dynoscope,
    line_marked,
    open_folder,
    rows,
    run,
    single_value,
)

pytest_plugins = ["report_fixtures"]

CALLS_LIBRARY = """#include <cstdlib>
    volatile long sink;
    const char *volatile digits = "123";
    KEPT void often() { for (int i = 0; i < 700; i++) sink = strtol(digits, 0, 10); }
    KEPT void seldom() { for (int i = 0; i < 30; i++) sink = strtol(digits, 0, 10); }
    KEPT void once() { sink = rand(); }
    int main() { often(); seldom(); once(); }"""


def open_function(page, report, name):
    page.open(report, f"functions?q={name}")
    page.follow(name)


def calls_in(page, pane):
    return {row.cells[-1]: row.cells[:-1] for row in page.rows(f"{pane} tbody tr")}


@pytest.mark.parametrize("flags", [["-Wl,-z,lazy"], ["-Wl,-z,now"], ["-fno-plt"]])
def test_a_library_function_has_its_real_callers_and_callees(page, tmp_path, flags):
    report = report_of_code(tmp_path, CALLS_LIBRARY, flags=flags)
    open_function(page, report, "often()")

    [(strtol, cells), *_] = calls_in(page, "#callees").items()
    assert strtol.startswith("strto") and "@PLT" not in strtol
    assert cells[0] == "700"
    page.follow(strtol, within="#code")

    assert page.text("h2") == strtol
    callers = calls_in(page, "#callers")
    assert {name: cells[0] for name, cells in callers.items()} == {
        "often()": "700",
        "seldom()": "30",
    }
    query = f"SELECT inclusive_cost FROM functions WHERE demangled = '{strtol}'"
    inclusive = single_value(open_folder(report.parent), query)
    assert sum(figure(cells[1]).value for cells in callers.values()) == inclusive
    [callee] = calls_in(page, "#callees").values()
    assert callee[0] == "730" and 0 < figure(callee[1]).value < inclusive

    page.open(report, f"source?file={tmp_path}/work.cpp&line=7")
    page.follow("rand", within="#code")
    assert page.text("h2") == "rand"
    [(caller, cells)] = calls_in(page, "#callers").items()
    assert (caller, cells[0]) == ("once()", "1") and figure(cells[1]).value > 0


def test_calls_pass_through_stubs_in_a_profile_of_callgrind(page, tmp_path):
    report_of_code(tmp_path, CALLS_LIBRARY)
    profile = callgrind(tmp_path / "program", tmp_path / "callgrind.out")
    open_function(page, report_of(tmp_path / "simulated", "-p", profile), "seldom()")

    page.follow("strto", within="#callees")

    callers = calls_in(page, "#callers")
    assert [cells[0] for cells in callers.values()] == ["700", "30"]
    assert all(figure(cells[1]).value > 0 for cells in callers.values())


def test_a_stub_says_where_it_leads(page, libraries):
    open_function(page, libraries, "malloc@PLT")

    assert page.texts("#callers a") != []
    page.follow("", within="#callees")
    assert "malloc" in page.text("h2")
    assert not any("@PLT" in name for name in page.texts("#callers a"))


def test_many_callers_or_callees_are_counted_and_can_all_be_shown(page, many):
    for name, pane in (("main", "callees"), ("look_it_up", "callers")):
        open_function(page, many, name)
        first = page.texts(f"#{pane} a")
        assert page.is_in_view(f"#{pane} tbody tr:last-child")
        assert page.text(f"#all-{pane}") == "All 450"

        page.click(f"#all-{pane}")
        assert page.texts(f"#{pane} a") == [f"step{n}()" for n in range(450, 0, -1)]
        assert page.texts(f"#{pane} a")[: len(first)] == first


def test_a_function_whose_cost_is_one_rep_opens_there(page, tmp_path):
    code = """volatile long sink;
        char buffer[1 << 20];
        KEPT void clear() {
          for (int i = 0; i < 50; i++) sink = i;
          void *start = buffer;
          long size = sizeof buffer;
          asm volatile("rep stosb" : "+D"(start), "+c"(size) : "a"(0) : "memory");
        }
        int main() { clear(); }"""
    report = report_of_code(tmp_path, code)
    database = open_folder(report.parent)
    block = "SELECT address, self_cost FROM blocks ORDER BY self_cost DESC LIMIT 1"
    [(address, cost)] = rows(database, block)
    total = single_value(database, "SELECT sum(self_cost) FROM functions")
    assert cost > 1 << 20

    open_function(page, report, "clear()")

    assert page.texts("#code .chosen td")[1] == f"{address:x}"
    assert page.texts("#graph .chosen text")[0] == f"{address:x}"
    page.follow("work.cpp:8", within="#code")
    assert figure(page.text("#code .owner .share")) == cost / total


def test_a_line_outside_the_chosen_binary_keeps_its_cost_and_code(page, libraries):
    line = line_marked(THREADS, "costly")
    page.open(libraries, f"source?file={THREADS}&line={line}")
    unfiltered = page.texts("#lines .chosen, #code, #facts")

    page.choose("#binary", "libc.so.6")

    assert page.texts("#lines .chosen, #code, #facts") == unfiltered
    assert "no code in the chosen binary" in page.text(".unfiltered")
    page.follow("Overview", within="nav")
    assert "The choice of a binary hides" in page.text()


def test_code_on_no_line_is_no_link(page, tmp_path):
    """The assembler is told that the loop has line 0, as clang does for merged code."""
    source = tmp_path / "work.c"
    source.write_text("""int main(void) {
        __asm__ volatile(".loc 0 0; mov $99999, %%ecx; 1: dec %%ecx; jnz 1b" ::: "ecx");
        }""")
    run("clang-22", "-O1", "-g", "work.c", cwd=tmp_path)
    dynoscope("record", "--exact", "-o", "out", "./a.out", cwd=tmp_path)
    dynoscope("report", tmp_path / "out")

    for view in ("overview", "own-lines"):
        page.open(tmp_path / "out/report.html", view)
        assert "work.c:?" in page.texts("main .place")
        assert "work.c:?" not in page.texts("main a")


def test_the_line_of_a_site_opens_at_the_sites_instruction(page, tmp_path):
    """`main` has 60 copies of the line that never run, before the one that does."""
    code = f"""volatile long sink, which = 60;
        KEPT void target() {{ sink = 1; }}
        void (*volatile pointer)() = target;
        inline __attribute__((always_inline)) void call() {{ pointer(); }}
        int main() {{
          {"".join(f"if (which == {n}) {{ call(); sink = {n}; }}" for n in range(60))}
          for (int i = 0; i < 50000; i++) call();
        }}"""
    report = report_of_code(tmp_path, code)
    query = "SELECT address FROM icp_sites WHERE executions = 50000"
    address = single_value(open_folder(report.parent), query)
    page.open(report, "promotion")

    page.follow("work.cpp:")

    count, shown, text = page.texts("#code .chosen td")
    assert (count, shown) == ("50,000", f"{address:x}") and text.startswith("call")
    assert page.is_in_view("#code .chosen")
