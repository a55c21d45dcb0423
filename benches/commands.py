"""Records a command, and times all that can then be done with its output folder.

Needs `dynoscope` and GNU time on PATH, the dynoscope package with pandas and DuckDB,
and Selenium with Chromium. Each figure is the median of three runs.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import RUNS, measure_median, print_header, print_row
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

# What Python does with a folder, after importing the package.
PYTHON_CALLS = {
    "import alone": "pass",
    "`analyze`": "dynoscope.analyze(profile=folder)",
    "`open`, `functions` in pandas": "dynoscope.open(folder)['functions'].to_pandas()",
    "`open`, every table in DuckDB": "dynoscope.open(folder).to_duckdb()",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exact", action="store_true", help="count, and do not sample")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        old, new, page = (f"{scratch}/{name}" for name in ("old", "new", "page.html"))
        way = ["--exact"] if arguments.exact else []
        for folder in (old, new):
            record = ["dynoscope", "record", *way, "-o", folder, "--"]
            subprocess.run(
                [*record, *arguments.command], capture_output=True, check=True
            )

        print_header("Job", "Cost")
        for name, words in jobs(old, new, page, arguments.exact).items():
            print_row(f"`{name}`", str(measure_median("dynoscope", *words)))
        print_row("Opening the report", f"{seconds_to_open(Path(page)):.2f} s")
        for name, call in PYTHON_CALLS.items():
            script = f"import dynoscope, sys; folder = sys.argv[1]; {call}"
            cost = measure_median(sys.executable, "-c", script, new)
            print_row(f"Python: {name}", str(cost))


def jobs(old: str, new: str, page: str, is_exact: bool) -> dict[str, list[str]]:
    """Each command with its arguments. Promotion needs branches, which samples lack."""
    questions = ["stats", "functions", "lines", "tree", "advise"]
    if is_exact:
        questions.append("icp")
    found = {question: [question, new] for question in questions}
    found["show"] = ["show", new, costliest_function(new)]
    found["diff"] = ["diff", old, new]
    found["report"] = ["report", new, "-o", page]
    found["merge"] = ["merge", old, new, "-o", f"{new}.sum"]
    found["convert --to pprof"] = [
        "convert",
        "-p",
        new,
        "--to=pprof",
        "-o",
        f"{new}.pb",
    ]
    found["analyze -p"] = ["analyze", "-p", new, "-o", f"{new}.again"]
    return found


def costliest_function(folder: str) -> str:
    """Its address."""
    command = ["dynoscope", "functions", folder, "--json"]
    listing = subprocess.run(command, capture_output=True, check=True).stdout
    functions = json.loads(listing)["functions"]
    return hex(max(functions, key=lambda one: one["self_cost"] or 0)["address"])


def seconds_to_open(page: Path) -> float:
    """Until the first view is drawn, in a browser that is running already."""
    options = webdriver.ChromeOptions()
    options.add_argument("--headless")
    options.add_argument("--no-sandbox")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    drawn_at = (
        "return document.querySelector('main[aria-busy=false]') && performance.now()"
    )

    milliseconds: list[float] = []
    with webdriver.Chrome(options, service) as browser:
        for _ in range(RUNS):
            browser.get(page.as_uri())
            wait = WebDriverWait(browser, timeout=60, poll_frequency=0.01)
            milliseconds.append(wait.until(lambda _: browser.execute_script(drawn_at)))
    return statistics.median(milliseconds) / 1000


if __name__ == "__main__":
    main()
