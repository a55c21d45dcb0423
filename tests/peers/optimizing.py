"""What the tests of `optimize` share: workloads, and the state of a project."""

import hashlib
import json
import os
import re
from pathlib import Path

from support import dynoscope, run

ITEMS = "200000"
WORKLOAD = ("./scan", ITEMS)
CLANG = "clang-22 -fuse-ld=lld -O2 $CFLAGS scan.c $LDFLAGS -o scan"
RESULTS = "dynoscope-optimized"
CARGO_TOML = """
[package]
name = "scan"
edition = "2024"
[[bin]]
name = "scan"
path = "scan.rs"
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        if text.startswith("#!"):
            Path(name).chmod(0o755)


def read(path):
    return Path(path).read_bytes()


def shell(command, **options):
    return run("sh", "-ec", command, **options)


def arguments(build, *options, binary="scan", workload=WORKLOAD):
    fixed = ("--build", build, "--binary", binary, "--runs", "6", "--json")
    return ("optimize", *fixed, *options, "--", *workload)


def optimize(build, *options, binary="scan", workload=WORKLOAD, **run_options):
    words = arguments(build, *options, binary=binary, workload=workload)
    return dynoscope(*words, **run_options)


def when_optimized(action, otherwise=":", binary="scan", program=None):
    """A workload that acts on the third build: the plain and profiled come first."""
    script = f"""
        ./{program or binary} {ITEMS} || exit
        sum=$(cksum <{binary}) seen=$TMPDIR/seen
        grep -qsx "$sum" "$seen" || echo "$sum" >>"$seen"
        if [ "$sum" = "$(sed -n 3p "$seen")" ]; then {action}; else {otherwise}; fi
    """
    return ("sh", "-c", script)


def faster(build, *options, binary="scan", program=None, watched=None):
    """Optimises with a workload that chance cannot make slower after the rebuild."""
    workload = when_optimized(":", "sleep 0.1", watched or binary, program or binary)
    done = optimize(build, "--exact", *options, binary=binary, workload=workload)
    result = json.loads(done.stdout)
    assert result["is_rebuilt"]
    return result


def code_of(binary):
    """The opcodes in their order, which debug information and data leave alone."""
    listing = run("objdump", "--disassemble", binary).stdout
    code = re.findall(r"^ +[0-9a-f]+:\t[0-9a-f ]+\t(\S+)", listing, re.M)
    assert code
    return hashlib.sha256("".join(code).encode()).hexdigest()


def instructions(binary, *words):
    options = ("--tool=callgrind", f"--callgrind-out-file={os.environ['TMPDIR']}/out")
    log = run("valgrind", *options, binary, *(words or [ITEMS])).stderr
    return int(re.search(r"Collected : (\d+)", log)[1])


def snapshot():
    """Each file, link and folder of the project, with all that a user could notice."""
    found = {}
    for folder, folders, files in os.walk("."):
        folders[:] = [name for name in folders if name != RESULTS]
        for path in (Path(folder, name) for name in folders + files):
            status = path.lstat()
            if path.is_symlink():
                found[str(path)] = path.readlink()
            elif path.is_dir():
                found[str(path)] = status.st_mode
            else:
                digest = hashlib.sha256(path.read_bytes()).hexdigest()
                # cargo writes this one again at every build.
                date = None if path.match("release/scan.d") else status.st_mtime_ns
                found[str(path)] = (digest, status.st_mode, date)
    return found


def changed_since(before):
    after = snapshot()
    return {path for path in before | after if before.get(path) != after.get(path)}
