"""The report keeps the reader's place and focus, and shows what was asked for."""

import pytest
from reporting import THREADS, report_of_code
from selenium.webdriver.common.keys import Keys

pytest_plugins = ["report_fixtures"]

DEPTH = 90

WATCH = """(window.touched = 0, new MutationObserver(records => {
  const size = node => 1 + (node.querySelectorAll?.('*').length ?? 0);
  for (const record of records) {
    const nodes = [...record.addedNodes, ...record.removedNodes];
    window.touched += 1 + nodes.reduce((sum, node) => sum + size(node), 0);
  }
}).observe(document.body, {subtree: true, childList: true, attributes: true}))"""


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """A deep path, a function of 19,000 instructions, and a small one of its kind."""
    levels = "".join(
        f"KEPT void level{n}() {{ level{n + 1}(); sink = 0; }}\n"
        for n in reversed(range(DEPTH))
    )
    step = "if (sink >= 0) sink = sink + 1;"
    code = f"""volatile long sink;
        KEPT void level{DEPTH}() {{ for (int i = 0; i < 999999; i++) sink = i; }}
        {levels}
        KEPT void large() {{ {step * 3200} }}
        KEPT void small() {{ {step * 8} }}
        int main() {{ level0(); large(); small(); }}"""
    return report_of_code(tmp_path_factory.mktemp("shapes"), code)


def test_back_returns_to_the_place_in_a_list(page, many):
    page.open(many, "functions?q=step")
    link = page.all("main tbody a")[150]
    name = link.text
    page.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", link)
    top = page.evaluate("scrollY")
    link.click()
    page.settle()
    assert (page.text("h2"), page.evaluate("scrollY")) == (name, 0)

    page.back()

    assert page.evaluate("scrollY") == top > 1000
    assert page.focused().text == name


@pytest.mark.parametrize("width", [1300, 700])
def test_enter_on_a_jump_moves_the_focus_to_its_target(page, libraries, width):
    page.open(libraries, "functions?q=_int_malloc", width=width)
    page.follow("_int_malloc")
    jumps = [link for link in page.all("#code a") if link.text.startswith("j")]
    targets = [int(link.text.split("0x")[1], 16) for link in jumps[:20]]
    jump = jumps[targets.index(max(targets))]
    text = jump.text

    jump.send_keys(Keys.ENTER)
    page.settle()

    assert page.texts("#code .chosen td")[1] == f"{max(targets):x}"
    assert page.focused() == page.one("#code .chosen")
    assert page.is_in_view("#code .chosen")
    page.back()
    assert page.focused().text == text


def test_a_block_of_the_graph_keeps_the_focus_and_shows_its_code(page, libraries):
    page.open(libraries, "functions?q=_int_malloc", width=700)
    page.follow("_int_malloc")

    page.click("#graph svg a:not(.chosen)")

    assert page.focused() == page.one("#graph .chosen")
    assert page.texts("#code .chosen td")[1] == page.text("#graph .chosen text")
    assert page.is_in_view("#code .chosen")


def test_showing_all_callers_does_not_scroll_to_the_chosen_code(page, many):
    page.open(many, "functions?q=look_it_up")
    page.follow("look_it_up")
    page.click("#graph svg a")
    page.evaluate("scrollTo(0, 0)")

    page.click("#all-callers")

    assert page.is_in_view("#callers tbody tr")


def test_a_deep_box_stays_in_view_with_its_description(page, shapes):
    page.open(shapes, "flame")

    page.follow("level80()", within="#boxes")

    assert page.focused().text == "level80()"
    assert page.is_in_view("#boxes a[title^=level80]")
    assert page.is_in_view("#boxes a[title^=level81]")
    assert page.is_in_view("#zoomed")
    assert "level80()" in page.text("#zoomed")


def test_a_line_that_is_picked_in_a_narrow_window_shows_with_its_code(page, libraries):
    page.open(libraries, f"source?file={THREADS}", width=700)
    page.evaluate("document.getElementById('lines').scrollTop = 220")
    scrolled = page.one("#lines").get_property("scrollTop")

    page.click("#line-21")

    assert page.focused() == page.one("#line-21")
    assert page.one("#lines").get_property("scrollTop") == scrolled > 0
    assert page.is_in_view("#lines .chosen")
    assert page.is_in_view("#code .chosen")


def test_a_link_that_is_followed_just_after_typing_wins(page, libraries):
    page.open(libraries)

    page.driver.execute_script("""
        document.getElementById('search').dispatchEvent(new Event('input'));
        document.querySelector('nav a:last-child').click();""")
    page.settle()

    assert page.text("h2") == "Binaries"


def test_a_click_does_no_more_work_in_a_large_function(page, shapes):
    touched = {}
    for name in ("small()", "large()"):
        page.open(shapes, f"functions?q={name}")
        page.follow(name)
        page.evaluate(WATCH)
        page.follow("j", within="#code")
        assert page.is_in_view("#code .chosen")
        touched[name] = page.evaluate("touched")
    # The graph gains the chosen block, and has 41 at most, of a dozen elements each.
    assert touched["large()"] <= touched["small()"] + 2 * 41 * 12

    [more] = page.texts("#code .more")
    later = int(more.split()[0].replace(",", ""))
    assert later > 18_000 and len(page.all("#code tr")) < 1000
    last = page.texts("#code tr[id] td:nth-child(2)")[-1]
    page.follow("", within="#code .more")
    addresses = page.texts("#code tr[id] td:nth-child(2)")
    assert addresses[addresses.index(last) + 1] == page.texts("#code .chosen td")[1]
