"""What sampling costs a busy server with 200 threads, in speed, memory and disk."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ALONE_SECONDS = 30
# The server reports in parts, since it keeps the times of only so many sorts.
PART_SECONDS = 5
WAYS = {"events": [], "ptrace": ["--ptrace"]}


def busy_seconds() -> float:
    """Of all CPUs. How much they idle drifts, with where threads happen to run."""
    fields = Path("/proc/stat").read_text().split()[1:8]
    user, nice, system, _idle, _disk, interrupts, soft_interrupts = map(int, fields)
    ticks = user + nice + system + interrupts + soft_interrupts
    return ticks / os.sysconf("SC_CLK_TCK")


class Server(subprocess.Popen[bytes]):
    def __init__(self, *command: str | Path) -> None:
        pipe, none = subprocess.PIPE, subprocess.DEVNULL
        super().__init__(command, stdin=pipe, stdout=pipe, stderr=none, bufsize=0)

    def work_since_last_asked(self) -> float:
        """In seconds of sorting, which takes out most drift in the machine's speed."""
        assert self.stdin and self.stdout
        self.stdin.write(b"\n")
        requests, nanoseconds = map(int, self.stdout.readline().split())
        return requests * nanoseconds / 1e9

    def rate(self, seconds: float) -> float:
        """The work for each second in which a CPU was busy, with the recorder too."""
        self.work_since_last_asked()
        start, work = busy_seconds(), 0.0
        for _ in range(round(seconds / PART_SECONDS)):
            time.sleep(PART_SECONDS)
            work += self.work_since_last_asked()
        return work / (busy_seconds() - start)


def rate_alone(program: Path) -> float:
    with Server(program) as server:
        return server.rate(ALONE_SECONDS)


def peak_bytes(recorder: subprocess.Popen[bytes]) -> int:
    _, status, usage = os.wait4(recorder.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024


def start_under(record: list[str], program: Path, seconds: float) -> tuple[float, int]:
    with Server(*record, "--", program) as server:
        rate = server.rate(seconds)
        assert server.stdin
        server.stdin.close()
        return rate, peak_bytes(server)


def attach(record: list[str], program: Path, seconds: float) -> tuple[float, int]:
    with Server(program) as server:
        server.work_since_last_asked()
        command = [*record, f"--pid={server.pid}", f"--duration={seconds}"]
        recorder = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        return server.rate(seconds), peak_bytes(recorder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--way", choices=WAYS, action="append")
    parser.add_argument(
        "--pid", action="store_true", help="attach, and do not start it"
    )
    parser.add_argument("--dynoscope", default="dynoscope", help="the build to time")
    arguments = parser.parse_args()
    measure = attach if arguments.pid else start_under

    with tempfile.TemporaryDirectory() as folder:
        program, out = Path(folder, "server"), Path(folder, "out")
        source = Path(__file__).with_name("server.c")
        subprocess.run(
            ["cc", "-O2", "-g", "-pthread", source, "-o", program], check=True
        )
        before = rate_alone(program)
        for way in arguments.way or WAYS:
            record = [arguments.dynoscope, "record", *WAYS[way], f"--output={out}"]
            rate, memory = measure(record, program, arguments.seconds)
            after = rate_alone(program)
            disk = sum(file.stat().st_size for file in out.iterdir())
            print(
                f"{way}: {1 - rate / statistics.mean([before, after]):.1%} slower, "
                f"{memory / 1e6:.0f} MB of memory, {disk / 1e6:.1f} MB of disk; "
                f"alone, it drifted by {after / before - 1:+.1%}"
            )
            before = after


if __name__ == "__main__":
    main()
