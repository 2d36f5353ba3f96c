"""Judges replies to schemas with an independent validator, and measures what a schema costs."""

import argparse
import json
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, validators

SCHEMAS = Path(__file__).parent.parent / "fixtures/schemas.json"
MOST_COST = 0.10
# Each takes another path through the sampler.
SAMPLINGS: list[dict[str, float]] = [
    {"temperature": 0},
    {"temperature": 0.8},
    {"temperature": 0.7, "top_p": 0.9},
    {"temperature": 0.7, "top_k": 40, "min_p": 0.05},
]


def ask(url: str, name: str, schema: Any, enforced: bool, **fields: Any) -> Any:
    prompt = f"Give a short example of: {name}. Answer in JSON, by this schema:\n{json.dumps(schema)}"
    body = {"messages": [{"role": "user", "content": prompt}], **fields}
    if enforced:
        asked = {"name": "reply", "schema": schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": asked}
    request = urllib.request.Request(
        f"{url}/v1/chat/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=1800
        ) as answer:
            return json.load(answer)
    except urllib.error.HTTPError as error:
        raise RuntimeError(f"{name}: {error.read().decode()}") from error


def fault_of(schema: Any, text: str) -> str | None:
    kind = validators.validator_for(schema, default=Draft202012Validator)
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError as error:
        return str(error)
    errors = kind(schema, format_checker=kind.FORMAT_CHECKER).iter_errors(value)
    return next((str(error.message) for error in errors), None)


def judge(url: str, schemas: dict[str, Any], options: argparse.Namespace) -> bool:
    def verdict(job: tuple[str, int]) -> str:
        name, seed = job
        sampling = SAMPLINGS[0 if seed == 0 else 1 + seed % 3]
        fields = {"seed": seed, "max_tokens": options.max_tokens, **sampling, **options.fields}
        choice = ask(url, name, schemas[name], True, **fields)["choices"][0]
        text = choice["message"]["content"]
        if choice["finish_reason"] != "stop":
            print(f"cut: {name}, seed {seed}: ...{text[-60:]!r}", flush=True)
            return "cut by max_tokens"
        if fault := fault_of(schemas[name], text):
            print(f"INVALID: {name}, seed {seed}: {fault}: {text!r}", flush=True)
            return "invalid"
        return "valid"

    jobs = [(name, seed) for name in schemas for seed in range(options.replies)]
    with ThreadPoolExecutor(8) as pool:
        counts = Counter(pool.map(verdict, jobs))
    print(f"{len(jobs)} replies to {len(schemas)} schemas: {dict(counts)}")
    return counts["invalid"] == 0 and counts["valid"] > 0


def measure(url: str, schemas: dict[str, Any]) -> bool:
    """Whole requests with a cached prompt, in turns. Each schema is compiled anew, as a new user's."""
    costs = []
    for number, sampling in enumerate(SAMPLINGS):
        seconds = {True: 0.0, False: 0.0}
        for name, schema in schemas.items():
            fields: dict[str, Any] = {"seed": 1, "user": f"timing {number}", **sampling}
            ask(url, name, schema, False, max_tokens=1, **fields)
            tokens = 64
            for enforced in (True, False):
                began = time.perf_counter()
                reply = ask(
                    url, name, schema, enforced, max_tokens=tokens, ignore_eos=True, **fields
                )
                seconds[enforced] += time.perf_counter() - began
                tokens = reply["usage"]["completion_tokens"]
        costs.append(seconds[True] / seconds[False] - 1)
        print(
            f"{sampling}: {seconds[True]:.2f} s with a schema, {seconds[False]:.2f} s for as many"
            f" tokens without: {costs[-1]:+.1%}",
            flush=True,
        )
    return max(costs) <= MOST_COST


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to plumb serve.")
    parser.add_argument("plumb")
    parser.add_argument("model")
    parser.add_argument("--only", choices=["validity", "cost"])
    parser.add_argument("--every", type=int, default=1, help="take only every Nth schema")
    parser.add_argument("--replies", type=int, default=10, help="to each schema")
    parser.add_argument("--max-tokens", type=int, default=1024)
    parser.add_argument("--fields", type=json.loads, default={}, help="for the judged requests")
    options, flags = parser.parse_known_args()
    schemas = dict(list(json.loads(SCHEMAS.read_text(encoding="utf-8")).items())[:: options.every])
    command = [options.plumb, "serve", options.model, "--port", "0", "--ctx", "2048", "--quiet"]
    with subprocess.Popen(command + flags, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            line = server.stdout.readline()
            if not line:
                return 1
            url = line[line.index("http://") :].strip()
            is_valid = options.only == "cost" or judge(url, schemas, options)
            is_cheap = options.only == "validity" or measure(url, schemas)
        finally:
            server.terminate()
    return 0 if is_valid and is_cheap else 1


if __name__ == "__main__":
    sys.exit(main())
