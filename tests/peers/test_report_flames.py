"""The report's flame graph: its filter, its search, and where its boxes lead."""

from urllib.parse import urlencode

import pytest
from reporting import NAMES, THREADS, figures, flame_boxes, report_of_code
from selenium.webdriver.common.keys import Keys
from support import line_marked, open_folder, rows, single_value

pytest_plugins = ["report_fixtures"]


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    code = """#include <cstdlib>
        #include <string>
        #include <vector>
        volatile long sink;
        inline __attribute__((always_inline)) void spin(long n) {
          for (long i = 0; i < n; i++) sink = i;
        }
        KEPT void first(long n) {
          spin(n);
        }
        KEPT void second(long n) {
          spin(n);
        }
        KEPT void my_allocate() {
          for (int i = 0; i < 999; i++) { void *volatile p = malloc(9); free(p); }
        }
        KEPT void takes_strings(const std::vector<std::string> &) {
          first(300000); second(100000); my_allocate(); sink = 0;
        }
        int main() { takes_strings({}); }"""
    return report_of_code(tmp_path_factory.mktemp("hosts"), code)


def test_the_flames_of_a_binary_add_up_to_its_total(page, libraries):
    database = open_folder(libraries.parent)
    shared = """SELECT count(*) FROM (SELECT function FROM stacks
        WHERE function LIKE '%@PLT' GROUP BY 1 HAVING count(DISTINCT binary_id) > 1)"""
    assert single_value(database, shared) > 0
    page.open(libraries, "flame")

    for path, cost in rows(
        database, "SELECT path, self_cost FROM binaries WHERE analyzed"
    ):
        page.choose("#binary", path.rpartition("/")[2])
        assert flame_boxes(page)[()][0][0] == cost, path


def test_an_inlined_function_leads_to_each_of_its_hosts(page, hosts):
    query = """SELECT function, sum(self_cost) FROM stacks WHERE inlined LIKE 'spin%'
        GROUP BY 1 ORDER BY 2 DESC"""
    costs = rows(open_folder(hosts.parent), query)
    page.open(hosts, "flame?inverted=1")

    page.follow("spin", within="#boxes")

    assert page.texts("#zoomed a") == ["first(long)", "second(long)", "work.cpp:7"]
    assert figures(page.text("#zoomed"))[2:6:2] == [cost for _, cost in costs]
    callers = {p[1]: box[0][0] for p, box in flame_boxes(page).items() if len(p) == 2}
    assert callers == dict(costs)
    page.follow("second", within="#boxes")
    assert page.texts("#zoomed a") == ["second(long)", "work.cpp:13"]


def test_a_box_leads_to_its_source_line(page, hosts, libraries):
    page.open(hosts, "flame")
    page.follow("first", within="#boxes")
    page.follow("work.cpp:", within="#zoomed")
    assert page.text("#lines .chosen .text").strip() == "spin(n);"
    assert page.text("#lines .chosen a") == "10"

    page.open(libraries, "flame")
    page.follow("operator new", within="#boxes")
    page.follow("threads.cpp:", within="#zoomed")
    assert page.text("#lines .chosen a") == str(line_marked(THREADS, "costly"))


def test_a_search_passes_over_the_types_of_arguments(page, hosts):
    page.open(hosts, "flame")
    [label] = [text for text in page.texts("#boxes a") if "takes_strings" in text]
    assert "allocator" in page.one("#boxes a[title^=takes]").get_attribute("title")

    page.type("#find", "alloc")

    matches = page.texts("#boxes .match")
    assert {"my_allocate()", "malloc"} <= set(matches)
    assert label not in matches
    assert figures(page.text("main [role=status]"))[1].value < 0.2
    page.type("#search", "alloc")
    assert "my_allocate()" in page.texts(NAMES)
    assert not any("takes_strings" in name for name in page.texts(NAMES))


def test_every_label_is_found_as_it_is_shown(page, libraries):
    page.open(libraries, "flame")
    labels = {label for label in page.texts("#boxes a") if "…" in label}
    assert len(labels) > 10

    for label in labels:
        page.go(f"flame?{urlencode({'find': label})}")
        assert label in page.texts("#boxes .match")


def test_typing_in_the_search_loses_neither_the_caret_nor_a_click(page, hosts):
    page.open(hosts, "flame")

    page.type("#find", "seond", Keys.LEFT * 3, Keys.ENTER)
    page.press("c")
    assert page.one("#find").get_property("value") == "second"
    assert page.one("#find").get_property("selectionStart") == 3
    assert page.texts("#boxes .match") == ["second(long)"]

    page.follow("second", within="#boxes")
    assert page.texts("#zoomed a")[0] == "second(long)"
    assert page.one("#find").get_property("value") == "second"
    assert page.texts("#boxes .match") == ["second(long)"]
