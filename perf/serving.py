"""Measures what batching, a draft, and a second node on a slow link give a server's clients.

python3 perf/serving.py PLUMB [--served MODEL] [--drafted MODEL DRAFT] [--pipelined MODEL]
                              [--rounds N]

Prints one JSON document. Compared runs take turns, and a ratio is the median of the turns' ratios.
It fails if company, a draft or a second node changes any text.
"""

import argparse
import http.client
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from measured_runs import DEADLINE_S, run_measured

CLIENTS = 8
STEPS = 64
LINK = "5ms,1gbit"
PIPELINED_CLIENTS = 16
PIPELINED_LINK = "wifi"
# A seeded model copies nothing, so it is made to repeat one token: every guess is right.
REPETITIVE = {"max_tokens": 256, "logit_bias": {"1": 100}}
PROMPTS = (
    "Write a Python function that sorts a list of numbers.",
    "Explain why the sky is blue.",
    "Write a short story about a lighthouse keeper.",
)


def ratio_of(over: list[float], under: list[float]) -> dict[str, float]:
    ratios = [a / b for a, b in zip(over, under, strict=True)]
    return {"median": statistics.median(ratios), "least": min(ratios), "most": max(ratios)}


def ask(address: str, client: int, fields: dict[str, Any]) -> list[int]:
    """The tokens of one streamed reply. `fields` replace those of the usual request."""
    body = {
        "prompt": list(range(100 * client + 1, 100 * client + 9)),
        "max_tokens": STEPS,
        "temperature": 0,
        "stream": True,
        "ignore_eos": True,
        "cache_prompt": False,
        "return_token_ids": True,
        **fields,
    }
    connection = http.client.HTTPConnection(address, timeout=DEADLINE_S)
    connection.request("POST", "/v1/completions", json.dumps(body))
    events = [line[6:] for line in connection.getresponse() if line.startswith(b"data: {")]
    connection.close()
    return [token for event in events for token in json.loads(event)["choices"][0]["token_ids"]]


def ask_at_once(address: str, clients: int, **fields: Any) -> tuple[float, list[list[int]]]:
    """Tokens/s by the clients' clock, prompts included, and each client's tokens."""
    began = time.monotonic()
    with ThreadPoolExecutor(clients) as pool:
        replies = list(pool.map(ask, [address] * clients, range(clients), [fields] * clients))
    if any(len(reply) != fields.get("max_tokens", STEPS) for reply in replies):
        sys.exit("a reply was cut short")
    return sum(map(len, replies)) / (time.monotonic() - began), replies


@contextmanager
def served(plumb: str, model: str, clients: int, *flags: str) -> Iterator[str]:
    """The address of a server that runs meanwhile."""
    command = [plumb, "serve", model, "--port", "0", "--parallel", str(clients), "--quiet", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline() if server.stdout else ""
            yield line.partition("http://")[2].strip() or sys.exit("the server did not start")
        finally:
            server.terminate()


def batching(plumb: str, model: str, rounds: int) -> dict[str, Any]:
    alone, together = [], []
    with served(plumb, model, CLIENTS) as address:
        ask_at_once(address, CLIENTS)
        for _ in range(rounds):
            speed, replies = ask_at_once(address, 1)
            alone.append(speed)
            speed, in_company = ask_at_once(address, CLIENTS)
            together.append(speed)
            if replies[0] != in_company[0]:
                sys.exit("a reply in company differs from the same reply alone")
    return {
        "model": model.rpartition("/")[2],
        "clients": CLIENTS,
        "alone_tokens_per_s": alone,
        "together_tokens_per_s": together,
        "ratio": ratio_of(together, alone),
    }


def pipelining(plumb: str, model: str, draft: str | None, rounds: int) -> dict[str, Any]:
    """Two nodes by layers against one: for many clients, or for one with a draft."""
    clients, fields = (1, REPETITIVE) if draft else (PIPELINED_CLIENTS, {})
    flags = ["--threads", "1", "--ctx", "512", *(["--draft", draft] if draft else [])]
    split = ["--nodes", "2", "--split", "layers", "--link", PIPELINED_LINK]
    on_one, on_two = [], []
    with (
        served(plumb, model, clients, *flags) as one,
        served(plumb, model, clients, *flags, *split) as two,
    ):
        for address in (one, two):
            ask_at_once(address, clients, **{**fields, "max_tokens": 8})
        for _ in range(rounds):
            speed, expected = ask_at_once(one, clients, **fields)
            on_one.append(speed)
            speed, replies = ask_at_once(two, clients, **fields)
            on_two.append(speed)
            if replies != expected:
                sys.exit("a reply from two nodes differs from the same reply from one")
    return {
        "model": model.rpartition("/")[2],
        "clients": clients,
        "draft": draft,
        "link": PIPELINED_LINK,
        "one_node_tokens_per_s": on_one,
        "two_nodes_tokens_per_s": on_two,
        "ratio": ratio_of(on_two, on_one),
    }


def without_and_with_draft(
    turns: list[list[str]], draft: str
) -> tuple[list[float], list[float], list[dict[str, Any]]]:
    """For each turn's command: its speed, its speed with the draft, and the draft's counts."""
    plain, drafted, counts = [], [], []
    for command in turns:
        without, _ = run_measured(command)
        with_draft, _ = run_measured([*command, "--draft", draft])
        if without["ids"] != with_draft["ids"]:
            sys.exit("the draft has changed the text")
        plain.append(without["generate_tokens_per_s"])
        drafted.append(with_draft["generate_tokens_per_s"])
        counts.append(with_draft["draft"])
    return plain, drafted, counts


def drafting(plumb: str, model: str, draft: str, split: str, rounds: int) -> dict[str, Any]:
    steps = STEPS // 4 if split == "rows" else STEPS  # By rows a token takes most of a second.
    command = [plumb, "run", model, "--json", "--chat", "--steps", str(steps), "--threads", "1"]
    command += ["--nodes", "2", "--split", split, "--link", LINK]
    turns = [[*command, "--prompt", PROMPTS[turn % len(PROMPTS)]] for turn in range(rounds)]
    plain, drafted, counts = without_and_with_draft(turns, draft)
    return {
        "model": model.rpartition("/")[2],
        "draft": draft.rpartition("/")[2],
        "split": split,
        "link": LINK,
        "plain_tokens_per_s": plain,
        "drafted_tokens_per_s": drafted,
        "acceptance_rate": sum(c["accepted"] for c in counts) / sum(c["drafted"] for c in counts),
        "ratio": ratio_of(drafted, plain),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plumb")
    parser.add_argument("--served", metavar="MODEL", action="append", default=[])
    parser.add_argument("--drafted", nargs=2, metavar=("MODEL", "DRAFT"))
    parser.add_argument("--pipelined", metavar="MODEL")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    results = {
        "schema": 1,
        "batching": [batching(given.plumb, model, given.rounds) for model in given.served],
        "drafting": [
            drafting(given.plumb, given.drafted[0], given.drafted[1], split, given.rounds)
            for split in (("rows", "layers") if given.drafted else ())
        ],
        "pipelining": [
            pipelining(given.plumb, given.pipelined, draft, given.rounds)
            for draft in ((None, "ngram") if given.pipelined else ())
        ],
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
