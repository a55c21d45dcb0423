"""Makes the reports that the tests open, and reads the figures that they show."""

import re

from support import FIXTURES, dynoscope, run

THREADS = FIXTURES / "planted/threads.cpp"
NAMES = "main td a[href^='#function?']"
STEPS = 450
VIEWS = ["", "own-lines", "flame", "functions", "source", "promotion", "binaries"]

FIGURE = re.compile(r"(?<![\w.,])([+-]?\d[\d,]*(?:\.(\d+))?)(%| ms\b| s\b|(?!\w))")
UNITS = {"%": 0.01, " ms": 1e6, " s": 1e9, "": 1}

BOXES = """[...document.querySelectorAll('#boxes a')].map(box =>
  [box.id, box.title, getComputedStyle(box).backgroundColor])"""


class Figure:
    """A number as it is shown. It equals each value that rounds to it."""

    def __init__(self, match):
        self.text = match[0]
        digits, decimals, unit = match.groups()
        self.value = float(digits.replace(",", "")) * UNITS[unit]
        self.step = UNITS[unit] / 10 ** len(decimals or "")

    def __eq__(self, value):
        return value is not None and abs(self.value - value) <= 0.500001 * self.step

    def __repr__(self):
        return self.text


def figures(text):
    """Counts, times in nanoseconds, and percentages as shares."""
    return [Figure(match) for match in FIGURE.finditer(text)]


def figure(cell):
    """An empty cell stands for 0, and a question mark for None."""
    if cell == "?":
        return None
    [only] = figures(cell) if cell else [0]
    return only


def flame_boxes(page):
    """The figures and the colour of each box, by its path of whole names."""
    paths = {"box-": ()}
    boxes = {}
    for box, title, colour in page.evaluate(BOXES):
        name, facts = title.split("\n")
        if box != "box-":
            parent = box.rpartition(".")[0] or "box-"
            paths[box] = (*paths[parent], name + (" (inlined)" * box.endswith("i")))
        red, _, blue = map(int, re.findall(r"\d+", colour)[:3])
        tint = "red" if red > blue + 25 else "blue" if blue > red + 25 else "grey"
        boxes[paths[box]] = (figures(facts), tint)
    return boxes


def report_of(folder, *inputs):
    dynoscope("analyze", *inputs, "-o", folder)
    dynoscope("report", folder)
    return folder / "report.html"


def recorded_report(folder, source, *arguments, how="--exact", flags=()):
    program = folder / "program"
    run("g++", "-O1", "-g", "-pthread", source, *flags, "-o", program)
    dynoscope("record", how, "-o", folder / "out", program, *arguments)
    dynoscope("report", folder / "out")
    return folder / "out/report.html"


def report_of_code(folder, code, *arguments, **options):
    folder.mkdir(exist_ok=True)
    (folder / "work.cpp").write_text(f"#define KEPT __attribute__((noipa))\n{code}")
    return recorded_report(folder, folder / "work.cpp", *arguments, **options)
