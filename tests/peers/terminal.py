"""Runs dynoscope in a terminal of 80 by 24, and gives the rows that it leaves."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

from support import ANY_STATUS, PROGRAM

COLUMNS, ROWS = 80, 24


def on_screen(*arguments, cwd=None, stdout=None, status=0):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
    process = subprocess.Popen(
        [PROGRAM, *map(str, arguments)],
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=stdout or theirs,
        stderr=theirs,
    )
    os.close(theirs)
    printed = b""
    try:
        while chunk := os.read(ours, 4096):
            printed += chunk
    except OSError:
        pass  # Linux reports the closing of the other end as an error.
    os.close(ours)
    assert status in (process.wait(), ANY_STATUS), printed

    # The progress bar erases its row.
    text = re.sub(r"(?m)^.*\x1b\[2K", "", printed.decode().replace("\r", ""))
    return re.sub(r"\x1b\[[0-9;]*m", "", text).rstrip("\n").split("\n")


def assert_fits(rows):
    """The next prompt takes a row."""
    assert len(rows) <= ROWS - 1, "\n".join(rows)
    assert max(map(len, rows)) <= COLUMNS, "\n".join(rows)
