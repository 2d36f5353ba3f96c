"""Holds `--split auto` against the forced choices, between two network namespaces with real delay.

    sudo python3 perf/delays.py build/plumb MODEL.gguf --delays 0 1 15

The namespaces are joined by TUN devices, and this script holds each packet back, since many kernels
lack netem. With no delay they are joined by a veth pair. Both nodes have one thread.
"""

import argparse
import contextlib
import fcntl
import os
import select
import statistics
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compare import run_measured

SPACES = [f"plumb{os.getpid()}{side}" for side in "ab"]
ADDRESSES = ["10.77.0.1", "10.77.0.2"]
CHOICES = {"one node": "--nodes 1", "rows": "--split rows", "layers": "--split layers", "auto": ""}


def ip(line: str) -> None:
    subprocess.run(["ip", *line.split()], check=True, timeout=30)


def open_tun(name: str) -> int:
    tunsetiff, packets_without_header = 0x400454CA, 0x1001
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, tunsetiff, struct.pack("16sH", name.encode(), packets_without_header))
    return device


def carry(ends: list[int], delay: float, stop: threading.Event) -> None:
    held: deque[tuple[float, int, bytes]] = deque()
    while not stop.is_set():
        wait = max(0.0, held[0][0] - time.monotonic()) if held else 0.1
        for end in select.select(ends, [], [], wait)[0]:
            held.append((time.monotonic() + delay, ends[1 - ends.index(end)], os.read(end, 65536)))
        while held and held[0][0] <= time.monotonic():
            _, to, packet = held.popleft()
            os.write(to, packet)


@contextlib.contextmanager
def linked_namespaces(delay_ms: float) -> Iterator[None]:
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
        stop = threading.Event()
        carrier = threading.Thread(target=carry, args=(ends, delay_ms / 1000, stop))
        carrier.start()
        undo.callback(carrier.join)
        undo.callback(stop.set)
        yield


def run(args: argparse.Namespace, flags: str) -> Any:
    flags += f" --tokens 1 --steps {args.steps} --ignore-eos --threads 1 --json"
    command = ["ip", "netns", "exec", SPACES[0], args.plumb, "run", str(args.model)]
    return run_measured([*command, "--workers", ADDRESSES[1], *flags.split()])[0]


def token_ms(result: Any) -> float:
    return float(statistics.median(token["total_ms"] for token in result["tokens"][1:]))


def choice_of(result: Any) -> str:
    placement = result["placement"]
    return "one node" if placement["nodes"] == 1 else str(placement["split"])


def table_row(args: argparse.Namespace, delay_ms: float) -> str:
    results: dict[str, list[Any]] = {name: [] for name in CHOICES}
    worker = [args.plumb, "worker", "--host", ADDRESSES[1], "--insecure", "--quiet"]
    with (
        linked_namespaces(delay_ms),
        subprocess.Popen(
            ["ip", "netns", "exec", SPACES[1], *worker],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process,
    ):
        try:
            for _ in range(args.rounds):
                for name, flags in CHOICES.items():
                    results[name].append(run(args, flags))
        finally:
            process.kill()
    if len({tuple(each["ids"]) for runs in results.values() for each in runs}) != 1:
        raise SystemExit("the choices gave different tokens")
    times = {name: statistics.median(map(token_ms, runs)) for name, runs in results.items()}
    best = min(ms for name, ms in times.items() if name != "auto")
    chosen = ", ".join(sorted({choice_of(each) for each in results["auto"]}))
    cells = " | ".join(f"{ms:.1f}" for ms in times.values())
    return f"| {delay_ms:g} ms | {cells} | {chosen} | **{times['auto'] / best:.2f}** |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Hold --split auto against the forced choices.")
    parser.add_argument("plumb")
    parser.add_argument("model", type=Path)
    parser.add_argument("--delays", nargs="+", type=float, default=[0, 1, 15], help="ms, one way")
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(f"| delay | {' | '.join(CHOICES)} | auto chose | auto / best |\n" + "|---" * 7 + "|")
    for delay_ms in args.delays:
        print(table_row(args, delay_ms), flush=True)


if __name__ == "__main__":
    main()
