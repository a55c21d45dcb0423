"""The browser, and the reports that several files of tests open."""

import pytest
from browser import open_browser
from reporting import STEPS, THREADS, recorded_report, report_of
from support import FIXTURES, FLOW


@pytest.fixture(scope="module")
def browser():
    with open_browser() as page:
        yield page


@pytest.fixture
def page(browser):
    yield browser
    assert browser.driver.get_log("browser") == []


@pytest.fixture(scope="session")
def flow(tmp_path_factory):
    inputs = (FLOW, "-p", FIXTURES / "flow.preagg", "--tables", "all")
    return report_of(tmp_path_factory.mktemp("flow"), *inputs)


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    return recorded_report(tmp_path_factory.mktemp("libraries"), THREADS, 5_000)


@pytest.fixture(scope="session")
def sampled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampled")
    return recorded_report(folder, THREADS, 1_500_000, how="--frequency=2000")


@pytest.fixture(scope="session")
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


@pytest.fixture(scope="session")
def shifts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shifts")
    return recorded_report(
        folder, FIXTURES / "sampled/shifts.cpp", how="--frequency=2000"
    )
