"""Writes the records of a perf recording in its pipe format, for made-up runs."""

import struct

HEADER_ATTR, MMAP, SAMPLE = 64, 1, 9
USER_MODE = 2
IP, TID, TIME, CALLCHAIN = 1, 2, 4, 32
USER_CONTEXT = 2**64 - 512
SOFTWARE, CPU_CLOCK = 1, 0
ATTRIBUTE_BYTES = 128
PERIOD = 1_000_000
PID = 1000


def start() -> bytes:
    """The header, and one event: a clock whose samples have call chains."""
    fields = IP | TID | TIME | CALLCHAIN
    event = struct.pack("<IIQQQ", SOFTWARE, ATTRIBUTE_BYTES, CPU_CLOCK, PERIOD, fields)
    header = b"PERFILE2" + struct.pack("<Q", 16)
    return header + record(HEADER_ATTR, event.ljust(ATTRIBUTE_BYTES, b"\0"))


def mapping(path: str, address: int, size: int) -> bytes:
    name = path.encode().ljust(len(path.encode()) // 8 * 8 + 8, b"\0")
    return record(MMAP, struct.pack("<IIQQQ", PID, PID, address, size, 0) + name)


def sample(stack: list[int], thread: int = 0) -> bytes:
    """`stack` has the sampled address first, and then the return addresses."""
    chain = [USER_CONTEXT, *stack]
    start = struct.pack("<QIIQQ", stack[0], PID, PID + thread, 2**62, len(chain))
    return record(SAMPLE, start + struct.pack(f"<{len(chain)}Q", *chain))


def record(kind: int, body: bytes) -> bytes:
    return struct.pack("<IHH", kind, USER_MODE, 8 + len(body)) + body
