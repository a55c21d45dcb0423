"""What we ask the kernel for, against what perf asks for the same request.

strace shows our attempts also where the machine lacks the event, and so does
`perf record -vv`.
"""

import re

import pytest
from support import ANY_STATUS, PROGRAM, run

# strace fails every attempt, so that each choice is made whatever the machine has.
TRACE = ["strace", "-f", "-v", "-Xraw", "-e", "trace=perf_event_open"]
FAIL = ["-e", "inject=perf_event_open:error=ENOENT"]
STACKS = ["--call-graph=dwarf,65528", "--user-callchains"]

NUMBERS = [
    "type",
    "config",
    "freq",
    "inherit",
    "disabled",
    "enable_on_exec",
    "precise_ip",
]
NUMBERS += [
    "exclude_user",
    "exclude_kernel",
    "exclude_hv",
    "exclude_guest",
    "sample_id_all",
]
NUMBERS += [
    "use_clockid",
    "clockid",
    "sample_regs_user",
    "sample_stack_user",
    "exclude_callchain_kernel",
]
# From `enum perf_event_sample_format` and `enum perf_branch_sample_type`.
FIELDS = {"IP": 0, "TID": 1, "TIME": 2, "CALLCHAIN": 5, "PERIOD": 8, "BRANCH_STACK": 11}
FIELDS |= {"REGS_USER": 12, "STACK_USER": 13}
BRANCHES = {"USER": 0, "ANY": 3}
# For its own unwinder, perf also samples the address and the source of data.
UNUSED_FIELDS = {"ADDR", "DATA_SRC", "ID", "IDENTIFIER"}


def our_attempts(folder, *flags):
    log = folder / "log"
    run(
        *TRACE,
        *FAIL,
        "-o",
        log,
        PROGRAM,
        "record",
        *flags,
        "-o",
        folder / "out",
        "true",
        status=ANY_STATUS,
    )
    attempts = []
    for call in re.findall(r"perf_event_open\(\{(.*)\}", log.read_text()):
        fields = re.findall(r"(\w+)=([\w<|]+)", call)
        # A cache's number is shown as shifts and ors.
        attempt = {name: eval(value) for name, value in fields}
        attempt["rate"] = attempt.get("sample_period", attempt.get("sample_freq"))
        if attempt["sample_type"] & 1 << FIELDS["IP"]:
            attempts.append(attempt)
    return attempts


def perfs_attempt(folder, *flags):
    command = [
        "perf",
        "record",
        "-vv",
        "-N",
        "-k",
        "mono",
        *flags,
        "-o",
        folder / "perf.data",
        "true",
    ]
    text = (
        run(*command, status=ANY_STATUS)
        .stderr.split("perf_event_attr:\n")[1]
        .split("---")[0]
    )
    printed = dict(line.strip().rsplit(maxsplit=1) for line in text.splitlines())

    def names(key):
        return set(printed.get(key, "").split("|")) - {""} - UNUSED_FIELDS

    return {name: int(printed.get(name, "0"), 0) for name in NUMBERS} | {
        "rate": int(printed["{ sample_period, sample_freq }"]),
        "sample_type": sum(1 << FIELDS[name] for name in names("sample_type")),
        "branch_sample_type": sum(
            1 << BRANCHES[name] for name in names("branch_sample_type")
        ),
    }


@pytest.mark.parametrize(
    ("ours", "attempt", "theirs"),
    [
        ([], 0, ["-e", "branches:u", "-j", "any,u", "-c", 500015, *STACKS]),
        ([], 1, ["-e", "cycles:u", "-j", "any,u", "-c", 2000045, *STACKS]),
        ([], 2, ["-e", "cpu-clock:ukH", "-c", 500000, *STACKS]),
        ([], 3, ["-e", "cpu-clock:u", "-c", 500000, *STACKS]),
        (["--no-stacks"], 0, ["-e", "branches:u", "-j", "any,u", "-c", 100003]),
        (
            ["--frequency", 99],
            0,
            ["-e", "branches:u", "-j", "any,u", "-F", 99, *STACKS],
        ),
        (
            ["--event", "cache-misses:u"],
            0,
            ["-e", "cache-misses:u", "-F", 2000, *STACKS],
        ),
        (
            ["--event", "dTLB-store-misses:u"],
            0,
            ["-e", "dTLB-store-misses:u", "-F", 2000, *STACKS],
        ),
        (["--event", "r00c0:u"], 0, ["-e", "r00c0:u", "-F", 2000, *STACKS]),
        (["--event", "page-faults"], 1, ["-e", "page-faults:u", "-F", 2000, *STACKS]),
    ],
    ids=str,
)
def test_attributes_equal_perfs(ours, attempt, theirs, tmp_path):
    expected = perfs_attempt(tmp_path, *theirs)

    asked = our_attempts(tmp_path, *ours)[attempt]

    assert {name: asked.get(name, 0) for name in expected} == expected
