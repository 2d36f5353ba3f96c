"""Times plumb against a llama-bench (ik_llama.cpp's or llama.cpp's), in turns, and prints ratios.

    python3 perf/compare.py build/plumb PEER/llama-bench MODEL.gguf... --threads 2

Machines drift, so each round runs both, and the ratio is the median of the rounds' ratios.
"""

import argparse
import json
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DEADLINE_S = 3600


@dataclass
class Turn:
    prompt: float
    generation: float
    peak_mib: float


def finish_with_usage(process: subprocess.Popen[bytes]) -> tuple[int, resource.struct_rusage]:
    """Its wait status, and what it used."""
    deadline = threading.Timer(DEADLINE_S, process.kill)
    deadline.start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
    finally:
        deadline.cancel()
    return status, usage


def finish(process: subprocess.Popen[bytes]) -> tuple[int, int]:
    """Its wait status, and the most memory that it had resident, in KiB."""
    status, usage = finish_with_usage(process)
    return status, usage.ru_maxrss


def run_measured(command: list[str]) -> tuple[Any, float]:
    """The JSON that a command prints, and the most memory that it had resident, in MiB."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
        status, peak_kib = finish(subprocess.Popen(command, stdout=out, stderr=log))
        out.seek(0)
        log.seek(0)
        if status != 0:
            said = (log.read() + out.read())[-2000:].decode(errors="replace")
            sys.exit(f"{shlex.join(command)} failed:\n{said}")
        return json.load(out), peak_kib / 1024


def time_plumb(args: argparse.Namespace, model: Path) -> Turn:
    flags = f"--prompt-tokens {args.prompt_tokens} --steps {args.steps} --threads {args.threads}"
    flags += f" --repeats 1 --json {args.plumb_flags}"
    result, peak = run_measured([args.plumb, "bench", str(model), *shlex.split(flags)])
    run = result["runs"][0]
    return Turn(run["prompt_tokens_per_s"], run["generate_tokens_per_s"], peak)


def time_peer(args: argparse.Namespace, model: Path) -> Turn:
    flags = f"-p {args.prompt_tokens} -n {args.steps} -t {args.threads}"
    flags += f" -r 1 -o json {args.peer_flags}"
    (prompt, generation), peak = run_measured([args.peer, "-m", str(model), *shlex.split(flags)])
    return Turn(prompt["avg_ts"], generation["avg_ts"], peak)


def cell(rounds: list[tuple[Turn, Turn]], field: str) -> str:
    ours, theirs = ([getattr(turns[side], field) for turns in rounds] for side in (0, 1))
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return (
        f"{statistics.median(ours):.1f} / {statistics.median(theirs):.1f} = "
        f"**{statistics.median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Time plumb against a llama-bench, in turns.")
    parser.add_argument("plumb")
    parser.add_argument("peer")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prompt-tokens", type=int, default=512)
    parser.add_argument("--steps", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plumb-flags", default="")
    parser.add_argument("--peer-flags", default="-fa 1 -rtr 1")
    args = parser.parse_args()

    print("| model | prompt, tokens/s | generation, tokens/s | peak MiB |\n|---|---|---|---|")
    for model in args.models:
        rounds = [(time_plumb(args, model), time_peer(args, model)) for _ in range(args.rounds)]
        cells = [cell(rounds, field) for field in ("prompt", "generation", "peak_mib")]
        print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
