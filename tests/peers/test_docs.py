"""Every command that the manual shows on the fixtures runs."""

import os
import re
import shutil

from support import FIXTURES, PROGRAM, ROOT, code_blocks, doc_page, run


def documented_commands():
    """Each line of a shell block, and each inline command that is run on `flow`."""
    pages = ("commands", "call-paths", "bolt", "promotion", "ci", "other-builds")
    manual = "".join(doc_page(name) for name in pages)
    block_lines = "".join(code_blocks(manual, "sh")).splitlines()
    inline_commands = re.findall(r"`(dynoscope \w+ flow[^`]*)`", manual)
    return block_lines + inline_commands


def test_the_manuals_commands_run(tmp_path):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "src/demo", tmp_path / "src/demo")
    environment = {**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
    commands = documented_commands()
    assert len(commands) >= 34

    for command in commands:
        run("sh", "-c", command, cwd=tmp_path, env=environment)
