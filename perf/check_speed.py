"""Times `plumb check`: with --deep against cat, and plain on a 400 GB sparse model.

    python3 perf/check_speed.py build/plumb MODEL.gguf... [--threads 2]

Machines drift, so each round runs both, and the ratio is the median of the rounds' ratios.
"""

import argparse
import hashlib
import itertools
import math
import multiprocessing
import os
import random
import shlex
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from measured_runs import DEADLINE_S, finish

TOKENS = 250_000
LAYERS, WIDTH, HIDDEN, HEADS, KV_HEADS = 116, 16384, 53248, 128, 8
F32, Q8_0 = 0, 8
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

Value = int | float | str | list[str] | list[int]


def measure(command: list[str]) -> tuple[float, float]:
    """The seconds that a command takes, and the most memory that it had resident, in MB."""
    start = time.perf_counter()
    status, peak_kib = finish(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    seconds = time.perf_counter() - start
    if status != 0:
        sys.exit(f"{shlex.join(command)} failed")
    return seconds, peak_kib * 1024 / 1e6


def make_vocabulary(count: int) -> tuple[list[str], list[str]]:
    """Byte-level tokens, with about two merges for each, as in Llama 3."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [chr(code) for code in [*visible, *range(256, 512 - len(visible))]]
    known = set(tokens)
    letters = "etaoinshrdlucmfwypvbgkqjxz"
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(letters) + 1)))
    generator = random.Random(0)
    while len(tokens) < count:
        word = "".join(generator.choices(letters, cum_weights=weights, k=generator.randint(3, 11)))
        word = generator.choice(["", "\u0120"]) + word
        for prefix in (word[:end] for end in range(2, len(word) + 1)):
            if prefix not in known and len(tokens) < count:
                known.add(prefix)
                tokens.append(prefix)
    merges = []
    for token in tokens:
        cuts = [at for at in range(1, len(token)) if token[:at] in known and token[at:] in known]
        merges += [f"{token[:at]} {token[at:]}" for at in cuts[-2:]]
    return tokens, merges


def spell_text(text: str) -> bytes:
    encoded = text.encode()
    return struct.pack("<Q", len(encoded)) + encoded


def spell_value(value: Value) -> bytes:
    if isinstance(value, int):
        return struct.pack("<II", 4, value)
    if isinstance(value, float):
        return struct.pack("<If", 6, value)
    if isinstance(value, str):
        return struct.pack("<I", 8) + spell_text(value)
    items = (spell_text(one) if isinstance(one, str) else struct.pack("<i", one) for one in value)
    item_type = 8 if isinstance(value[0], str) else 5
    return struct.pack("<IIQ", 9, item_type, len(value)) + b"".join(items)


def gguf_header(
    keys: dict[str, Value], tensors: list[tuple[str, list[int], int]]
) -> tuple[bytearray, int]:
    """The header for tensors of these names, sizes and types, and the bytes of their data."""
    header = bytearray(b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys)))
    for key, value in keys.items():
        header += spell_text(key) + spell_value(value)
    offset = 0
    for name, sizes, kind in tensors:
        header += spell_text(f"{name}.weight")
        header += struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, offset)
        offset += math.prod(sizes) * 4 if kind == F32 else math.prod(sizes) // 32 * 34
    return header + bytes(-len(header) % 32), offset


def tensor_shapes() -> Iterator[tuple[str, list[int]]]:
    kv_width = WIDTH // HEADS * KV_HEADS
    yield "token_embd", [WIDTH, TOKENS]
    for layer in range(LAYERS):
        for name, sizes in {
            "attn_norm": [WIDTH],
            "attn_q": [WIDTH, WIDTH],
            "attn_k": [WIDTH, kv_width],
            "attn_v": [WIDTH, kv_width],
            "attn_output": [WIDTH, WIDTH],
            "ffn_norm": [WIDTH],
            "ffn_gate": [WIDTH, HIDDEN],
            "ffn_up": [WIDTH, HIDDEN],
            "ffn_down": [HIDDEN, WIDTH],
        }.items():
            yield f"blk.{layer}.{name}", sizes
    yield "output_norm", [WIDTH]
    yield "output", [WIDTH, TOKENS]


def write_sparse_model(path: Path) -> None:
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    tokens, merges = make_vocabulary(TOKENS - len(special))
    keys: dict[str, Value] = {
        "general.architecture": "llama",
        "llama.block_count": LAYERS,
        "llama.context_length": 131072,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": HIDDEN,
        "llama.attention.head_count": HEADS,
        "llama.attention.head_count_kv": KV_HEADS,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.rope.freq_base": 500000.0,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": tokens + special,
        "tokenizer.ggml.token_type": [1] * len(tokens) + [3] * len(special),
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.bos_token_id": len(tokens),
        "tokenizer.ggml.eos_token_id": TOKENS - 1,
        "tokenizer.chat_template": TEMPLATE,
    }
    tensors = [(name, sizes, F32 if len(sizes) == 1 else Q8_0) for name, sizes in tensor_shapes()]
    header, offset = gguf_header(keys, tensors)
    path.write_bytes(header)
    os.truncate(path, len(header) + offset)
    print(f"Sparse model: {offset / 1e9:.0f} GB, {TOKENS} tokens, {len(merges)} merges", flush=True)


def write_in_child(write: Callable[[Path], None], path: Path) -> None:
    # A child starts with its parent's peak memory, so this process has to stay small.
    writer = multiprocessing.Process(target=write, args=(path,), daemon=True)
    writer.start()
    writer.join(DEADLINE_S)
    if writer.exitcode != 0:
        sys.exit(f"could not write {path}")


def time_headers(plumb: str, folder: Path, rounds: int) -> None:
    model = folder / "sparse.gguf"
    write_in_child(write_sparse_model, model)
    seconds, peaks = zip(
        *(measure([plumb, "check", str(model)]) for _ in range(rounds)), strict=True
    )
    print(
        f"check: {statistics.median(seconds):.3f} s (target 0.3), {max(peaks):.0f} MB (target 100)"
    )


def deep_cell(command: list[str], model: Path, rounds: int) -> str:
    turns = [(measure([*command, str(model)]), measure(["cat", str(model)])) for _ in range(rounds)]
    ratios = [cat[0] / ours[0] for ours, cat in turns]
    ours_rate, cat_rate = (
        model.stat().st_size / 1e9 / statistics.median(turn[side][0] for turn in turns)
        for side in (0, 1)
    )
    return (
        f"{ours_rate:.1f} / {cat_rate:.1f} = **{statistics.median(ratios):.2f}** "
        f"({min(ratios):.2f} to {max(ratios):.2f})"
    )


def time_deep(command: list[str], model: Path, folder: Path, rounds: int) -> None:
    with model.open("rb") as file:  # This warms the cache too.
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    link = folder / f"sha256-{checksum}"
    link.unlink(missing_ok=True)
    link.symlink_to(model.resolve())
    cells = [deep_cell(command, path, rounds) for path in (model, link)]
    print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time plumb check, plain and with --deep.")
    parser.add_argument("plumb")
    parser.add_argument("models", nargs="*", type=Path, help="single files with no known checksum")
    parser.add_argument("--threads", type=int, help="default: plumb's own")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()

    deep = [args.plumb, "check", "--deep", *([f"--threads={args.threads}"] if args.threads else [])]
    with tempfile.TemporaryDirectory() as folder:
        time_headers(args.plumb, Path(folder), args.rounds)
        if args.models:
            print("\n| model | --deep / cat, GB/s | with a checksum |\n|---|---|---|")
        for model in args.models:
            time_deep(deep, model, Path(folder), args.rounds)


if __name__ == "__main__":
    main()
