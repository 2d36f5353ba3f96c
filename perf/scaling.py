"""Shows that `plumb check` and a load stay linear in the tensor count and the vocabulary.

    python3 perf/scaling.py build/plumb [--rounds 3]

It compares a usual model with one of ten times the layers and tokens, so a ratio near 10 is linear
and one near 100 is quadratic. The weights are narrow, so that the headers dominate.
"""

import argparse
import json
import math
import shlex
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from check_speed import F32, TEMPLATE, Value, gguf_header, make_vocabulary, write_in_child
from measured_runs import finish_with_usage

TOKENS, LAYERS, WIDTH, FACTOR = 128_000, 80, 32, 10  # Tokens and layers as in Llama 3 70B.
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
LAYER_TENSORS = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
COMMANDS = {"check": ["check"], "load": ["run", "--prompt=hello", "--steps=1", "--threads=1"]}


def tensors_of(layers: int, tokens: int) -> Iterator[tuple[str, str, list[int]]]:
    """Names in GGUF and in safetensors, and sizes with the fastest axis first."""
    yield "token_embd", "model.embed_tokens", [WIDTH, tokens]
    yield "output_norm", "model.norm", [WIDTH]
    for layer in range(layers):
        for gguf, other in LAYER_TENSORS.items():
            sizes = [WIDTH] if gguf.endswith("norm") else [WIDTH, WIDTH]
            yield f"blk.{layer}.{gguf}", f"model.layers.{layer}.{other}", sizes


def weights(size: int) -> bytes:
    """Not zeros, which would be refused as an unfinished download."""
    return struct.pack("<f", 0.01) * (size // 4)


def write_gguf(path: Path, layers: int, tokens: list[str], merges: list[str]) -> None:
    keys: dict[str, Value] = {
        "general.architecture": "llama",
        "llama.block_count": layers,
        "llama.context_length": 64,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": WIDTH,
        "llama.attention.head_count": 1,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": tokens + SPECIAL,
        "tokenizer.ggml.token_type": [1] * len(tokens) + [3] * len(SPECIAL),
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.eos_token_id": len(tokens) + len(SPECIAL) - 1,
        "tokenizer.chat_template": TEMPLATE,
    }
    tensors = tensors_of(layers, len(tokens) + len(SPECIAL))
    header, data_bytes = gguf_header(keys, [(name, sizes, F32) for name, _, sizes in tensors])
    path.write_bytes(header + weights(data_bytes))


def write_folder(folder: Path, layers: int, tokens: list[str], merges: list[str]) -> None:
    size = len(tokens) + len(SPECIAL)
    documents = {
        "config.json": {
            "model_type": "llama",
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_hidden_layers": layers,
            "num_attention_heads": 1,
            "vocab_size": size,
            "tie_word_embeddings": True,
        },
        "tokenizer_config.json": {"eos_token": SPECIAL[-1], "chat_template": TEMPLATE},
        "tokenizer.json": {
            "added_tokens": [
                {"id": number, "content": text, "special": True}
                for number, text in enumerate(SPECIAL, len(tokens))
            ],
            "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
            "model": {
                "type": "BPE",
                "vocab": {token: number for number, token in enumerate(tokens)},
                "merges": [merge.split(" ") for merge in merges],
            },
        },
    }
    folder.mkdir()
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
    entries = {}
    end = 0
    for _, name, sizes in tensors_of(layers, size):
        start, end = end, end + 4 * math.prod(sizes)
        entry = {"dtype": "F32", "shape": sizes[::-1], "data_offsets": [start, end]}
        entries[f"{name}.weight"] = entry
    header = json.dumps(entries).encode()
    start_of_file = struct.pack("<Q", len(header)) + header
    (folder / "model.safetensors").write_bytes(start_of_file + weights(end))


def write_models(folder: Path) -> None:
    for scale in (1, FACTOR):
        tokens, merges = make_vocabulary(scale * TOKENS - len(SPECIAL))
        write_gguf(folder / f"GGUF-{scale}", scale * LAYERS, tokens, merges)
        write_folder(folder / f"folder-{scale}", scale * LAYERS, tokens, merges)
        print(f"{scale * LAYERS} layers, {scale * TOKENS} tokens, {len(merges)} merges", flush=True)


def cost_of(command: list[str], rounds: int) -> tuple[float, float]:
    """The least CPU seconds of several runs, and the most resident MB."""
    usages = []
    for _ in range(rounds):
        with tempfile.TemporaryFile() as log:
            status, usage = finish_with_usage(subprocess.Popen(command, stdout=log, stderr=log))
            if status != 0:
                log.seek(0)
                sys.exit(f"{shlex.join(command)} failed:\n{log.read().decode(errors='replace')}")
        usages.append(usage)
    seconds = min(usage.ru_utime + usage.ru_stime for usage in usages)
    return seconds, max(usage.ru_maxrss for usage in usages) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare a usual model with one ten times it.")
    parser.add_argument("plumb")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        write_in_child(write_models, Path(folder))
        print("\n| | CPU seconds | ratio | peak MB | ratio |\n|---|---|---|---|---|")
        for form in ("GGUF", "folder"):
            for name, words in COMMANDS.items():
                (seconds, peak), (more_seconds, more_peak) = (
                    cost_of([args.plumb, *words, f"{folder}/{form}-{scale}"], args.rounds)
                    for scale in (1, FACTOR)
                )
                print(
                    f"| {name}, {form} | {seconds:.2f} to {more_seconds:.2f} "
                    f"| {more_seconds / seconds:.1f} | {peak:.0f} to {more_peak:.0f} "
                    f"| {more_peak / peak:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
