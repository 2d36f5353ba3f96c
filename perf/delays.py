"""Holds `--split auto` against the forced choices, between two network namespaces with real delay.

    sudo python3 perf/delays.py build/plumb MODEL.gguf --delays 0 1 15

Both nodes have one thread.
"""

import argparse
import statistics
from pathlib import Path
from typing import Any

from measured_runs import run_measured
from namespaces import far_worker, with_far_worker

CHOICES = {"one node": "--nodes 1", "rows": "--split rows", "layers": "--split layers", "auto": ""}


def run(args: argparse.Namespace, flags: str) -> Any:
    flags += f" --tokens 1 --steps {args.steps} --ignore-eos --threads 1 --json"
    return run_measured(with_far_worker([args.plumb, "run", str(args.model), *flags.split()]))[0]


def token_ms(result: Any) -> float:
    return float(statistics.median(token["total_ms"] for token in result["tokens"][1:]))


def choice_of(result: Any) -> str:
    placement = result["placement"]
    return "one node" if placement["nodes"] == 1 else str(placement["split"])


def table_row(args: argparse.Namespace, delay_ms: float) -> str:
    results: dict[str, list[Any]] = {name: [] for name in CHOICES}
    with far_worker(args.plumb, delay_ms):
        for _ in range(args.rounds):
            for name, flags in CHOICES.items():
                results[name].append(run(args, flags))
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
