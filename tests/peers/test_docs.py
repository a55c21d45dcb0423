"""Every command that the manual shows on the fixtures runs."""

import os
import re
import shutil

from support import FIXTURES, PROGRAM, ROOT, run


def test_the_manuals_commands_run(tmp_path):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "src/demo", tmp_path / "src/demo")
    pages = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("commands", "bolt", "promotion"))
    blocks = "".join(re.findall(r"```sh\n(.*?)```", pages, re.S)).splitlines()
    commands = blocks + re.findall(r"`(dynoscope \w+ flow[^`]*)`", pages)
    for command in commands:
        run("sh", "-c", command, cwd=tmp_path, env={**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"})
    assert len(commands) >= 19
