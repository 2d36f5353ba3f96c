"""Shows what a second node of one thread gives, with all runs of a model in turns.

python3 perf/two_nodes.py build/plumb MODEL.gguf... [--rounds 5]
"""

import argparse
import json
import statistics
import sys
from pathlib import Path
from typing import Any

from measured_runs import run_measured
from serving import ratio_of

GENERATION = "--prompt-tokens 0 --steps 32"
PROMPT = "--prompt-tokens 512 --steps 0"
ROWS = "--threads 1 --nodes 2 --split rows"
# The work, the two nodes, and their baseline.
COMPARISONS = {
    "generation on loopback, to two threads": (GENERATION, ROWS, "--threads 2"),
    "generation on gigabit, to one node": (GENERATION, f"{ROWS} --link gigabit", "--threads 1"),
    "a prompt on Wi-Fi, to one node": (
        PROMPT,
        "--threads 1 --nodes 2 --split layers --link wifi",
        "--threads 1",
    ),
}


def speed(run: Any) -> float:
    return float(run["generate_tokens_per_s" if run["steps"] else "prompt_tokens_per_s"])


def predicted_speed(run: Any) -> float:
    if run["steps"]:
        return float(1000 / run["predicted_ms_per_token"])
    return float(run["predicted_prompt_tokens_per_s"])


def compare(plumb: str, model: Path, name: str, rounds: int) -> dict[str, Any]:
    work, two_nodes, baseline = COMPARISONS[name]

    def bench(flags: str) -> Any:
        flags += f" {work} --json --ctx 512 --repeats 1"
        return run_measured([plumb, "bench", str(model), *flags.split()])[0]["runs"][0]

    turns = [(bench(two_nodes), bench(baseline)) for _ in range(rounds)]
    if len({run["logits_hash"] for turn in turns for run in turn}) != 1:
        sys.exit("two nodes and one gave different logits")
    split = [turn[0] for turn in turns]
    speeds = [speed(run) for run in split]
    baselines = [speed(turn[1]) for turn in turns]
    moved = [
        token["sent_bytes"] + token["received_bytes"] for run in split for token in run["tokens"]
    ]
    return {
        "model": model.name,
        "comparison": name,
        "replicate": [run["placement"].get("replicate") for run in split],
        "two_nodes_tokens_per_s": speeds,
        "baseline_tokens_per_s": baselines,
        "ratio": ratio_of(speeds, baselines),
        "predicted_over_measured": ratio_of([predicted_speed(run) for run in split], speeds),
        "bytes_per_token": statistics.median(moved) if moved else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plumb")
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    comparisons = [
        compare(given.plumb, model, name, given.rounds)
        for model in given.models
        for name in COMPARISONS
    ]
    print(json.dumps({"schema": 1, "comparisons": comparisons}))


if __name__ == "__main__":
    main()
