"""Two comparisons that `plumb bench` cannot make, in turns. Prints rows of a Markdown table.

    python3 perf/starts_and_delays.py build/plumb MODEL.gguf --llama-bench 'PATH -fa 1 -rtr 1'
    sudo python3 perf/starts_and_delays.py build/plumb MODEL.m --dllama PATH --delay 1

The first is the time from starting a program to its end, after one token, on a warm cache. The
second is two nodes of one thread, in network namespaces with real delay between them.
"""

import argparse
import re
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable

from measured_runs import DEADLINE_S, run_measured
from namespaces import ADDRESSES, SPACES, far_worker, with_far_worker

PROMPT_TOKENS, STEPS = 64, 32
Figures = dict[str, float]


def seconds_of(command: list[str]) -> Figures:
    start = time.monotonic()
    subprocess.run(command, capture_output=True, check=True, timeout=DEADLINE_S)
    return {"seconds to the first token": time.monotonic() - start}


def our_speeds(args: argparse.Namespace) -> Figures:
    flags = f"--nodes 2 --threads 1 --split {args.split} --repeats 1 --json"
    flags += f" --prompt-tokens {PROMPT_TOKENS} --steps {STEPS}"
    result = run_measured(with_far_worker([args.plumb, "bench", args.model, *flags.split()]))[0]
    run = result["runs"][0]
    return {"prompt": run["prompt_tokens_per_s"], "generation": run["generate_tokens_per_s"]}


def dllama_speeds(args: argparse.Namespace) -> Figures:
    def inside(space: str, flags: str) -> list[str]:
        return ["ip", "netns", "exec", space, args.dllama, *flags.split(), "--nthreads", "1"]

    flags = f"inference --buffer-float-type q80 --max-seq-len 512 --workers {ADDRESSES[1]}:9990"
    flags += f" --steps {PROMPT_TOKENS + STEPS} --prompt {'a7' * (PROMPT_TOKENS // 2)}"
    files = ["--model", args.model, "--tokenizer", args.model.removesuffix(".m") + ".t"]
    worker = inside(SPACES[1], f"worker --host {ADDRESSES[1]} --port 9990")
    with subprocess.Popen(worker, stdout=subprocess.DEVNULL) as process:
        try:
            time.sleep(1)  # Its root tries only once.
            printed = subprocess.check_output(inside(SPACES[0], flags) + files, timeout=DEADLINE_S)
        finally:
            process.kill()
    prompt, generation = map(float, re.findall(rb"tokens/s: ([\d.]+)", printed)[-2:])
    return {"prompt": prompt, "generation": generation}


def print_turns(rounds: int, ours: Callable[[], Figures], theirs: Callable[[], Figures]) -> None:
    turns = [(ours(), theirs()) for _ in range(rounds)]
    for name in turns[0][0]:
        own, other = (statistics.median(turn[side][name] for turn in turns) for side in (0, 1))
        ratios = [turn[0][name] / turn[1][name] for turn in turns]
        spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
        print(
            f"| {name} | {own:.3g} / {other:.3g} = **{statistics.median(ratios):.2f}** {spread} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Time starts, or two nodes with real delay.")
    parser.add_argument("plumb")
    parser.add_argument("model")
    peer = parser.add_mutually_exclusive_group(required=True)
    peer.add_argument("--llama-bench")
    peer.add_argument("--dllama")
    parser.add_argument("--delay", type=float, default=1, help="ms, one way")
    parser.add_argument("--split", default="layers")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.dllama:
        with far_worker(args.plumb, args.delay):
            print_turns(args.rounds, lambda: our_speeds(args), lambda: dllama_speeds(args))
        return
    ours = [args.plumb, "run", args.model, "--prompt", "", "--steps", "1", "--threads", "2"]
    theirs = [*shlex.split(args.llama_bench), "-m", args.model]
    theirs += ["-t", "2", "-p", "0", "-n", "1", "-r", "1", "-w", "0"]
    seconds_of(ours)
    print_turns(args.rounds, lambda: seconds_of(ours), lambda: seconds_of(theirs))


if __name__ == "__main__":
    main()
