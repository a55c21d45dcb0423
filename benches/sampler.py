"""What sampling costs a busy server with 200 threads, in speed, memory and disk.

python3 benches/sampler.py [--rounds N] [--seconds N] [--long SECONDS]
"""

import argparse
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measure import PROGRAM

WAYS = {"perf events": [], "ptrace": ["--ptrace"]}


class Server:
    def __init__(self, folder: Path) -> None:
        program = folder / "server"
        source = Path(__file__).with_name("server.c")
        subprocess.run(
            ["cc", "-O2", "-g", "-pthread", source, "-o", program], check=True
        )
        self.process = subprocess.Popen(
            program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )

    def requests(self) -> int:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"\n")
        return int(self.process.stdout.readline())

    def rate(self, seconds: float) -> float:
        before, start = self.requests(), time.perf_counter()
        time.sleep(seconds)
        return (self.requests() - before) / (time.perf_counter() - start)


def attach(server: Server, out: Path, flags: list[str]) -> subprocess.Popen[bytes]:
    command = [
        str(PROGRAM),
        "record",
        *flags,
        f"--pid={server.process.pid}",
        f"-o{out}",
    ]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL)


def slowdown(server: Server, out: Path, flags: list[str], seconds: float) -> float:
    """Against the rates just before and after, since the machine's own speed drifts."""
    before = server.rate(seconds / 2)
    recorder = attach(server, out, flags)
    time.sleep(0.5)
    during = server.rate(seconds)
    recorder.send_signal(signal.SIGINT)
    recorder.wait()
    return 1 - during / statistics.mean([before, server.rate(seconds / 2)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--long", type=float, default=600)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        server, out = Server(Path(folder)), Path(folder, "out")
        with server.process:
            print(f"{server.rate(1):,.0f} requests a second")
            for way, flags in WAYS.items() if arguments.rounds else []:
                rounds = [
                    slowdown(server, out, flags, arguments.seconds)
                    for _ in range(arguments.rounds)
                ]
                low, median, high = statistics.quantiles(rounds)
                print(
                    f"{way}: {median:.1%} slower (quartiles {low:.1%} and {high:.1%})"
                )

            if arguments.long:
                recorder = attach(server, out, [f"--duration={arguments.long}"])
                _, status, usage = os.wait4(recorder.pid, 0)
                assert status == 0
                disk = sum(file.stat().st_size for file in out.iterdir())
                memory = usage.ru_maxrss * 1024
                print(
                    f"{arguments.long:.0f} s: {memory / 1e6:.0f} MB of memory, {disk / 1e6:.1f} MB of disk"
                )


if __name__ == "__main__":
    main()
