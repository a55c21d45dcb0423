"""The `dynoscope` command."""

import os
import signal
import sys

from . import _native


def main() -> int:
    restore_signals()
    restore_locale()
    return _native.main(["dynoscope", *sys.argv[1:]])


def restore_signals() -> None:
    """Python's handlers would keep Ctrl-C waiting until the command has ended."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)


def restore_locale() -> None:
    """In the C locale Python sets LC_CTYPE, which would change a recorded program."""
    with open("/proc/self/environ", "rb") as file:
        variables = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    os.environ.pop("LC_CTYPE", None)
    for name, _, value in variables:
        if name == b"LC_CTYPE":
            os.environb[name] = value


if __name__ == "__main__":
    sys.exit(main())
