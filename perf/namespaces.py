"""Two network namespaces with real delay between them, and a worker in the second. Needs root.

They are joined by TUN devices, and each packet is held back here, since many kernels lack netem.
With no delay they are joined by a veth pair.
"""

import contextlib
import fcntl
import os
import select
import socket
import statistics
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

SPACES = [f"plumb{os.getpid()}{side}" for side in "ab"]
ADDRESSES = ["10.77.0.1", "10.77.0.2"]


def ip(line: str) -> None:
    subprocess.run(["ip", *line.split()], check=True, timeout=30)


def open_tun(name: str) -> int:
    tunsetiff, packets_without_header = 0x400454CA, 0x1001
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, tunsetiff, struct.pack("16sH", name.encode(), packets_without_header))
    return device


@dataclass
class DelayLine:
    """Carries packets between two TUN devices, and counts the TCP payload from each."""

    delay_s: float
    payload_bytes: list[int] = field(default_factory=lambda: [0, 0])
    stop: threading.Event = field(default_factory=threading.Event)

    def carry(self, ends: list[int]) -> None:
        # As the kernel would, it goes before the nodes that it shares the cores with.
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        held: deque[tuple[float, int, bytes]] = deque()
        while not self.stop.is_set():
            wait = max(0.0, held[0][0] - time.monotonic()) if held else 0.1
            for end in select.select(ends, [], [], wait)[0]:
                side, packet = ends.index(end), os.read(end, 65536)
                held.append((time.monotonic() + self.delay_s, ends[1 - side], packet))
                self.payload_bytes[side] += tcp_payload_bytes(packet)
            while held and held[0][0] <= time.monotonic():
                _, to, packet = held.popleft()
                os.write(to, packet)


def tcp_payload_bytes(packet: bytes) -> int:
    if packet[0] >> 4 != 4 or packet[9] != socket.IPPROTO_TCP:
        return 0
    segment = packet[4 * (packet[0] & 15) :]
    return len(segment) - 4 * (segment[12] >> 4)


def time_refusals() -> float:
    """From the first namespace: the far kernel refuses a connection after one round trip."""
    times = []
    for _ in range(25):
        with socket.socket() as probe:
            probe.settimeout(10)
            start = time.monotonic()
            probe.connect_ex((ADDRESSES[1], 9))
            times.append(time.monotonic() - start)
    return statistics.median(times)


def one_way_seconds() -> float:
    command = ["ip", "netns", "exec", SPACES[0], sys.executable, __file__]
    return float(subprocess.check_output(command, timeout=300)) / 2


@contextlib.contextmanager
def linked_namespaces(delay_ms: float) -> Iterator[DelayLine]:
    with contextlib.ExitStack() as undo:
        for space in SPACES:
            ip(f"netns add {space}")
            undo.callback(ip, f"netns del {space}")
        ends = [open_tun(space) for space in SPACES if delay_ms]
        for end, space in zip(ends, SPACES, strict=False):
            undo.callback(os.close, end)
            ip(f"link set {space} netns {space}")
        if not ends:
            one, other = SPACES
            ip(f"-n {one} link add name {one} type veth peer name {other} netns {other}")
        for space, address in zip(SPACES, ADDRESSES, strict=True):
            ip(f"-n {space} address add {address}/24 dev {space}")
            ip(f"-n {space} link set {space} mtu 65000 up")
        line = DelayLine(delay_ms / 1000)
        carrier = threading.Thread(target=line.carry, args=(ends,))
        carrier.start()
        undo.callback(carrier.join)
        undo.callback(line.stop.set)
        if ends:  # Waking up and copying take time too.
            line.delay_s = max(0.0, 2 * line.delay_s - one_way_seconds())
        yield line


@contextlib.contextmanager
def far_worker(plumb: str, delay_ms: float) -> Iterator[DelayLine]:
    worker = [plumb, "worker", "--host", ADDRESSES[1], "--insecure", "--quiet"]
    with (
        linked_namespaces(delay_ms) as line,
        subprocess.Popen(
            ["ip", "netns", "exec", SPACES[1], *worker],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process,
    ):
        try:
            yield line
        finally:
            process.kill()


def with_far_worker(command: list[str]) -> list[str]:
    return ["ip", "netns", "exec", SPACES[0], *command, "--insecure", "--workers", ADDRESSES[1]]


if __name__ == "__main__":
    print(time_refusals())
