"""What sampling costs a busy server with 200 threads, in speed, memory and disk."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ALONE_SECONDS = 5
WAYS = {"events": [], "ptrace": ["--ptrace"]}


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

    def work_since_last_asked(self) -> float:
        """In seconds of sorting, which takes out most drift in the machine's speed."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"\n")
        requests, nanoseconds = map(int, self.process.stdout.readline().split())
        return requests * nanoseconds / 1e9

    def rate(self, seconds: float) -> float:
        start = time.perf_counter()
        self.work_since_last_asked()
        time.sleep(seconds)
        elapsed = time.perf_counter() - start
        return self.work_since_last_asked() / elapsed


def attach(server: Server, record: list[str]) -> subprocess.Popen[bytes]:
    command = [*record, f"--pid={server.process.pid}"]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL)


def measure(server: Server, record: list[str], seconds: float, out: Path) -> str:
    """The server's speed is set against that just before and just after."""
    alone = [server.rate(ALONE_SECONDS)]
    recorder = attach(server, [*record, f"--duration={seconds}", f"--output={out}"])
    during = statistics.mean(server.rate(seconds / 20) for _ in range(20))
    _, status, usage = os.wait4(recorder.pid, 0)
    assert status == 0
    alone.append(server.rate(ALONE_SECONDS))

    disk = sum(file.stat().st_size for file in out.iterdir())
    return (
        f"{1 - during / statistics.mean(alone):.1%} slower, "
        f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB of memory, {disk / 1e6:.1f} MB of disk"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--way", choices=WAYS, action="append")
    parser.add_argument("--dynoscope", default="dynoscope", help="the build to time")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        server, out = Server(Path(folder)), Path(folder, "out")
        with server.process:
            for way in arguments.way or WAYS:
                record = [arguments.dynoscope, "record", *WAYS[way]]
                print(f"{way}: {measure(server, record, arguments.seconds, out)}")


if __name__ == "__main__":
    main()
