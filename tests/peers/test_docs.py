"""The manual's commands run, its links lead somewhere, and its reference is whole.

A command is a shell block, or code in a sentence that starts with one of our tools and
has no PLACEHOLDER. A page's commands run in order, in a copy of the repository that has
the fixtures at its top.
"""

import os
import re
import shutil
import sys

import pytest
from support import (
    FIXTURES,
    PROGRAM,
    ROOT,
    TARGET_FOLDER,
    code_blocks,
    doc_page,
    dynoscope,
    run,
    with_local_spark,
)

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]

# These pages' shell blocks have tests of their own, which check what they make.
BLOCKS_RUN_BY = {"optimize.md": "test_optimize.py", "plugins.md": "test_plugins.py"}

NOT_RUN_HERE = {
    "cargo test": ".ci/run calls it",
    "pytest tests/peers": "it is these tests",
    "cargo bench": "timings need a quiet machine",
}

INLINE_COMMAND = re.compile(
    r"`((?:dynoscope \w+ |cargo |pip |maturin |pytest |python3 |cd )[^`]+)`"
)
PLACEHOLDER = re.compile(r"\b[A-Z]{3,}\b")

# What the manual means by the user's own program.
APP = """
#include <stdio.h>
__attribute__((noinline)) long parse(long n) { return n % 3 ? n / 7 : n * 5; }
int main(void) {
  long sum = 0;
  for (long n = 0; n < 200000000; n++) sum += parse(n);
  printf("%ld\\n", sum);
}
"""
MAKEFILE = "app: app.c\n\tgcc -O2 -g $(CFLAGS) app.c $(LDFLAGS) -o app\n"


def commands_of(page):
    commands = []
    for part in re.split(r"(```.*?```)", page.read_text(), flags=re.S):
        if not part.startswith("```"):
            inline = INLINE_COMMAND.findall(part.replace("\n", " "))
            commands += [text for text in inline if not PLACEHOLDER.search(text)]
        elif page.name not in BLOCKS_RUN_BY:
            commands += code_blocks(part, "sh")
    return commands


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Files keep their times, so that cargo builds nothing again."""
    folder = tmp_path_factory.mktemp("clone")
    ignored = shutil.ignore_patterns(".git", "target")
    shutil.copytree(ROOT, folder, dirs_exist_ok=True, ignore=ignored)
    for fixture in [*FIXTURES.glob("flow*"), FIXTURES / "gate.c"]:
        shutil.copy2(fixture, folder)

    (folder / "app.c").write_text(APP)
    (folder / "Makefile").write_text(MAKEFILE)
    run("make", cwd=folder)
    perf = ["perf", "record", "-qN", "-e", "cpu-clock:u", "-o", "perf.data"]
    run(*perf, "./app", cwd=folder)
    (folder / "recordings").mkdir()
    shutil.copy(folder / "perf.data", folder / "recordings")
    for name in ("out", "old", "new"):
        run(PROGRAM, "analyze", "flow", "-p", "flow.preagg", "-o", name, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Whatever a command installs goes to a folder of the test's."""
    installed = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "venv", installed)
    os.mkdir(installed / "first")
    os.symlink(installed / "bin/pip", installed / "first/pip")
    return {
        **with_local_spark(),
        "PATH": f"{installed}/first:{PROGRAM.parent}:{os.environ['PATH']}",
        "CARGO_INSTALL_ROOT": str(installed / "cargo"),
        "CARGO_TARGET_DIR": str(TARGET_FOLDER),
    }


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name
)
def test_a_pages_commands_run(page, clone, environment, tmp_path):
    shutil.copytree(clone, tmp_path, dirs_exist_ok=True)

    for command in commands_of(page):
        if command not in NOT_RUN_HERE:
            run("sh", "-ec", command, cwd=tmp_path, env=environment, input="")


def test_commands_are_found_and_every_exception_is_one():
    found = [command for page in PAGES for command in commands_of(page)]

    assert len("\n".join(found).splitlines()) > 70
    assert set(NOT_RUN_HERE) <= set(found)
    for page, test in BLOCKS_RUN_BY.items():
        reading = f'doc_page("{page.removesuffix(".md")}")'
        assert reading in (ROOT / "tests/peers" / test).read_text()


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def sections_of(markdown):
    """The text under each heading, by the anchor that GitHub gives the heading."""
    _, *parts = re.split(r"^#+ (.*)$", markdown, flags=re.M)
    anchors = [
        re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        for heading in parts[::2]
    ]
    return dict(zip(anchors, parts[1::2], strict=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page

        assert target.exists(), link
        assert not anchor or anchor in sections_of(prose_of(target)), link


def flags_in_help(*command):
    text = dynoscope("help", *command).stdout
    rows = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)", text, re.M)
    return {flag for row in rows for flag in row if flag}


def flags_in_tables(section):
    """Only a row's first cell counts, so that a mention in passing does not."""
    cells = re.findall(r"^\| ([^|]*)", section, re.M)
    return set(re.findall(r"`(--?\w[\w-]*)", " ".join(cells)))


def test_the_reference_has_every_command_and_flag():
    """A flag is under its command, or in a shared group that the command links to."""
    reference = doc_page("commands")
    sections = sections_of(reference)
    groups = sections_of(reference.split("\n## Shared flags\n")[1].split("\n## ")[0])
    general = flags_in_tables(groups["every-command"])
    listing = dynoscope("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    commands = re.findall(r"^  (\S+)", listing, re.M)

    assert {"record", "completions"} <= set(commands) <= set(sections)
    assert {"-p", "--profile", "--icp-topn"} <= flags_in_help("icp")
    assert flags_in_help() <= general
    for command in commands:
        section = sections[command]
        linked = [groups[name] for name in groups if f"(#{name})" in section]
        documented = general | flags_in_tables("".join([section, *linked]))

        assert f"dynoscope {command} " in section
        assert flags_in_help(command) - documented == set(), command
