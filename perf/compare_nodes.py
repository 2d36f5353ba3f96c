"""Times plumb on two nodes of one thread, in turns with one node of two and with distributed-llama.

    python3 perf/compare_nodes.py build/plumb MODEL.gguf --peer DLLAMA --peer-model MODEL.m

MODEL.t lies beside MODEL.m, as `plumb synth --out MODEL.m` leaves it. All nodes are on loopback.
"""

import argparse
import os
import re
import shlex
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from compare import DEADLINE_S, run_measured

ALONE = "1 node, 2 threads"
PEER = "distributed-llama, 2 nodes"


def bench(args: argparse.Namespace, flags: str, launcher: str = "") -> Any:
    command = [*shlex.split(launcher), args.plumb, "bench", str(args.model), "--json"]
    return run_measured([*command, *shlex.split(flags)])[0]["runs"][0]


def plumb_speed(args: argparse.Namespace, flags: str, launcher: str = "") -> float:
    flags += f" --prompt-tokens 0 --steps {args.steps} --repeats 1"
    return float(bench(args, flags, launcher)["generate_tokens_per_s"])


def peer_speed(args: argparse.Namespace) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} --nthreads 1"
    with subprocess.Popen(
        [args.peer, "worker", *flags.split()], stdout=subprocess.DEVNULL
    ) as worker:
        try:
            time.sleep(0.5)  # A trial connection would be taken for its root.
            flags = f"--prompt Hi --steps {args.steps} --max-seq-len 512 --buffer-float-type q80"
            flags += f" --nthreads 1 --workers 127.0.0.1:{port}"
            files = ["--model", args.peer_model, "--tokenizer", args.peer_model.with_suffix(".t")]
            command = [args.peer, "inference", *files, *flags.split()]
            said = subprocess.check_output(command, timeout=DEADLINE_S)
        finally:
            worker.kill()
    return float(re.findall(rb"tokens/s: +([\d.]+)", said)[-1])


def ratio(ours: list[float], theirs: list[float]) -> str:
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"**{statistics.median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"


def print_speeds(args: argparse.Namespace) -> None:
    mpirun = "mpirun -np 2" + (" --allow-run-as-root" if os.geteuid() == 0 else "")
    ways: dict[str, Callable[[], float]] = {
        ALONE: lambda: plumb_speed(args, "--threads 2"),
        "rows, ZeroMQ": lambda: plumb_speed(args, "--threads 1 --split rows --nodes 2"),
        "rows, MPI": lambda: plumb_speed(args, "--threads 1 --split rows", mpirun),
        "layers, ZeroMQ": lambda: plumb_speed(args, "--threads 1 --split layers --nodes 2"),
    }
    if args.peer:
        ways[PEER] = lambda: peer_speed(args)
    speeds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(args.rounds):
        for name, measure in ways.items():
            speeds[name].append(measure())
    print("| | tokens/s | against 1 node | against distributed-llama |\n|---|---|---|---|")
    for name, own in speeds.items():
        against = [
            ratio(own, speeds[other]) if other in speeds and other != name else ""
            for other in (ALONE, PEER)
        ]
        print(f"| {name} | {statistics.median(own):.1f} | {' | '.join(against)} |", flush=True)


def print_memory(args: argparse.Namespace) -> None:
    print("\n| | planned / peak MiB, by node |\n|---|---|")
    for nodes, split in ((1, "rows"), (2, "rows"), (2, "layers"), (4, "rows")):
        # The job fills batch and context, as the plan assumes.
        flags = (
            f"--nodes {nodes} --split {split} --ctx 512 --prompt-tokens 512 --steps 2 --repeats 1"
        )
        cells = [
            f"{node['planned_bytes'] >> 20} / {node['peak_bytes'] >> 20} = "
            f"**{node['planned_bytes'] / node['peak_bytes']:.2f}**"
            for node in bench(args, flags)["memory"]
        ]
        print(f"| {f'{nodes} nodes, {split}' if nodes > 1 else '1 node'} | {'; '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time plumb on two nodes, in turns.")
    parser.add_argument("plumb")
    parser.add_argument("model", type=Path)
    parser.add_argument("--peer", help="the dllama program")
    parser.add_argument("--peer-model", type=Path)
    parser.add_argument("--steps", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if bool(args.peer) != bool(args.peer_model):
        parser.error("--peer and --peer-model go together")
    print_speeds(args)
    print_memory(args)


if __name__ == "__main__":
    main()
