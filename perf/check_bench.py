"""Holds what `plumb bench` reports against real delay and a count of packets.

    sudo python3 perf/check_bench.py build/plumb MODEL.gguf > method.json

The cases are printed as `plumb conform --json` prints its own, so `plumb report` shows them.
"""

import argparse
import json
import statistics
import sys
from typing import Any

from measured_runs import run_measured, run_watched
from namespaces import far_worker, one_way_seconds, with_far_worker

STEPS = 16
MORE_STEPS = 64


def bench(args: argparse.Namespace, steps: int) -> list[str]:
    flags = f"--split rows --threads 1 --prompt-tokens 0 --steps {steps} --repeats 1 --json"
    return [args.plumb, "bench", args.model, *flags.split()]


def run(command: list[str]) -> Any:
    return run_measured(command)[0]["runs"][0]


def case(name: str, ours: float, theirs: float, unit: str, tolerance: float) -> dict[str, str]:
    error = ours / theirs - 1
    return {
        "name": name,
        "verdict": "pass" if abs(error) <= tolerance else "fail",
        "detail": f"{ours:.1f} against {theirs:.1f} {unit}: {error:+.1%}, "
        f"of {tolerance:.0%} allowed",
    }


def median_of(runs: list[Any], field: str) -> float:
    return float(statistics.median(token[field] for each in runs for token in each["tokens"]))


def delay_cases(args: argparse.Namespace) -> list[dict[str, str]]:
    emulated, real = [], []
    with far_worker(args.plumb, 1):
        line = case("the real delay is 1 ms", 1e6 * one_way_seconds(), 1000, "µs", 0.05)
        for _ in range(args.rounds):
            real.append(run(with_far_worker(bench(args, STEPS))))
            emulated.append(run([*bench(args, STEPS), "--nodes", "2", "--link", "1ms"]))
    return [line] + [
        case(
            f"an emulated 1 ms link gives real delay's {name}",
            median_of(emulated, field),
            median_of(real, field),
            "ms",
            0.15,
        )
        for name, field in (("time for a token", "wall_ms"), ("time on the wire", "wire_ms"))
    ]


def traffic_cases(args: argparse.Namespace) -> list[dict[str, str]]:
    """Weights and probes cross the line too, so it counts while the later tokens are printed."""
    command = [args.plumb, "run", args.model, "--tokens", "1", "--ignore-eos", "--timing"]
    command += ["--steps", str(STEPS + MORE_STEPS), "--split", "rows", "--threads", "1", "--json"]
    counts = []
    with far_worker(args.plumb, 1) as line:

        def note(text: bytes) -> None:
            if text.startswith(b"token"):
                counts.append(list(line.payload_bytes))

        result = run_watched(with_far_worker(command), note)
    return [
        case(
            f"the root's {field} are those of its TCP packets",
            statistics.mean(token[field] for token in result["tokens"][STEPS:]) / 1e3,
            (counts[-2][side] - counts[-2 - MORE_STEPS][side]) / MORE_STEPS / 1e3,
            "kB a token",
            0.02,
        )
        for side, field in enumerate(("sent_bytes", "received_bytes"))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Check bench's links and byte counts.")
    parser.add_argument("plumb")
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    cases = delay_cases(args) + traffic_cases(args)
    ok = all(each["verdict"] == "pass" for each in cases)
    subject = "bench against network namespaces"
    print(json.dumps({"schema": 1, "ok": ok, "model": subject, "cases": cases}, indent=1))
    sys.exit(0 if ok else 1)


if __name__ == "__main__":
    main()
