"""Writes the activations of a transformers model as a trace for `plumb diff`.

python trace_transformers.py OWNER/REPO_OR_FOLDER --tokens 1,2,3 --out theirs.trace
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
# By a module's path in its layer. LFM2, Granite and Nemotron-H have names of their own.
OUTPUTS = {
    "": "ffn_residual",
    "input_layernorm": "attention_norm",
    "operator_norm": "attention_norm",
    "self_attn.q_proj": "q",
    "self_attn.k_proj": "k",
    "self_attn.v_proj": "v",
    "self_attn.q_norm": "q_norm",
    "self_attn.k_norm": "k_norm",
    "self_attn.q_layernorm": "q_norm",
    "self_attn.k_layernorm": "k_norm",
    "mixer.q_proj": "q",
    "mixer.k_proj": "k",
    "mixer.v_proj": "v",
}
INPUTS = {
    "self_attn.o_proj": "attention",
    "self_attn.out_proj": "attention",
    "linear_attn.out_proj": "attention",
    "mamba.out_proj": "attention",
    "conv.out_proj": "attention",
    "mixer.o_proj": "attention",
    "mixer.out_proj": "attention",
    "mlp.down_proj": "ffn_hidden",
    "shared_mlp.output_linear": "ffn_hidden",
    "feed_forward.w2": "ffn_hidden",
    "mixer.down_proj": "ffn_hidden",
}
# The first that a layer has is the norm before its feed-forward block.
FFN_NORMS = ("pre_feedforward_layernorm", "ffn_norm", "post_attention_layernorm", "norm")


def first_of(module: Any, *names: str) -> Any:
    return next(getattr(module, name) for name in names if hasattr(module, name))


def points_of(parts: dict[str, Any]) -> tuple[dict[str, str], dict[str, str]]:
    """The activations that a layer's modules make, and those that they take."""
    if "mixer.o_proj" in parts or "mixer.out_proj" in parts:  # The layer is this one block.
        return OUTPUTS | {"norm": "attention_norm"}, INPUTS
    norm = next((name for name in FFN_NORMS if name in parts), None)
    outputs = OUTPUTS | ({norm: "ffn_norm"} if norm else {})
    inputs = INPUTS | ({norm: "attention_residual"} if norm else {})
    if any(path.endswith("experts") for path in parts):  # A dense block there is the shared expert.
        inputs = {path: op for path, op in inputs.items() if op != "ffn_hidden"}
    if "self_attn.kv_b_proj" in parts:  # Latent attention has other queries.
        outputs = {path: op for path, op in outputs.items() if op != "q"}
    return outputs, inputs


class Recorder:
    def __init__(self, tokens: list[int]) -> None:
        self.count = len(tokens)
        self.tensors = {"tokens": torch.tensor(tokens, dtype=torch.int32)}
        self.layer = ""  # The name of the one that is running.

    def keep(self, name: str, value: Any, heads_first: bool = False) -> None:
        value = value[0] if isinstance(value, tuple) else value
        rows = value[0].transpose(0, 1) if heads_first else value[0]
        self.tensors[name] = rows.reshape(self.count, -1).float().cpu().contiguous().clone()

    def watch(self, module: Any, name: str, inputs: bool, heads_first: bool = False) -> None:
        module.register_forward_hook(
            lambda _, given, made: self.keep(name, given if inputs else made, heads_first)
        )

    def watch_layer(self, index: int, layer: Any) -> None:
        prefix = f"layers.{index}"
        layer.register_forward_pre_hook(lambda *_: setattr(self, "layer", prefix))
        parts = dict(layer.named_modules())
        # Unlike Gemma 4, Gemma 3 norms its heads after it has moved them to the front.
        moves_heads = "pre_feedforward_layernorm" in parts and not hasattr(layer, "layer_scalar")
        for inputs, ops in zip((False, True), points_of(parts), strict=True):
            for path, op in ops.items():
                if path in parts:
                    heads_first = moves_heads and op in ("q_norm", "k_norm")
                    self.watch(parts[path], f"{prefix}.{op}", inputs, heads_first)
        if "self_attn.kv_b_proj" in parts:
            return
        if "self_attn.qkv_proj" in parts:
            self.watch_fused(prefix, layer.self_attn)
        elif "self_attn.q_proj" in parts and "self_attn.o_proj" in parts:
            self.drop_gate(prefix, layer.self_attn)

    def drop_gate(self, prefix: str, attention: Any) -> None:
        """In gated attention, `q_proj` makes a query and then a gate for each head."""

        def keep_queries(_module: Any, _given: Any, made: Any) -> None:
            self.keep(f"{prefix}.q", made.unflatten(-1, (-1, 2, attention.head_dim))[..., 0, :])

        if attention.q_proj.out_features == 2 * attention.o_proj.in_features:
            attention.q_proj.register_forward_hook(keep_queries)

    def watch_fused(self, prefix: str, attention: Any) -> None:
        def keep_parts(_module: Any, _given: Any, made: Any) -> None:
            queries = attention.o_proj.in_features
            keys = (made.shape[-1] - queries) // 2
            for op, part in zip("qkv", made.split([queries, keys, keys], dim=-1), strict=True):
                self.keep(f"{prefix}.{op}", part)

        attention.qkv_proj.register_forward_hook(keep_parts)

    def watching_rope(self, turn: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*arguments: Any, **named: Any) -> Any:
            turned = turn(*arguments, **named)
            if isinstance(turned, tuple):
                self.keep(f"{self.layer}.q_rope", turned[0], heads_first=True)
                self.keep(f"{self.layer}.k_rope", turned[1], heads_first=True)
            else:  # Gemma 4 turns the queries, and then any keys.
                op = "k_rope" if f"{self.layer}.q_rope" in self.tensors else "q_rope"
                self.keep(f"{self.layer}.{op}", turned)
            return turned

        return watched

    def watching_conv(self, convolve: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*arguments: Any, **named: Any) -> Any:
            channels = convolve(*arguments, **named)
            self.keep(f"{self.layer}.delta_conv", channels.transpose(1, 2))
            return channels

        return watched


def trace(model: Any, tokens: list[int]) -> dict[str, Any]:
    recorder = Recorder(tokens)
    decoder = model.get_decoder()
    # Some models scale or norm the embedding outside its module.
    decoder.layers[0].register_forward_pre_hook(lambda _, given: recorder.keep("embedding", given))
    final_norm = first_of(decoder, "norm", "norm_f", "embedding_norm")
    recorder.watch(final_norm, "output_norm", inputs=False)
    for index, layer in enumerate(decoder.layers):
        recorder.watch_layer(index, layer)
    # Rope and DeltaNet's convolution are functions of the architecture's module, and have no hook.
    names = vars(sys.modules[type(decoder).__module__])
    is_latent = getattr(decoder.config, "kv_lora_rank", None) is not None
    if "apply_rotary_pos_emb" in names and not is_latent:
        names["apply_rotary_pos_emb"] = recorder.watching_rope(names["apply_rotary_pos_emb"])
    if any(hasattr(layer, "linear_attn") for layer in decoder.layers):
        names["causal_conv1d_forward"] = recorder.watching_conv(names["causal_conv1d_forward"])
    with torch.no_grad():
        recorder.keep("logits", model(torch.tensor([tokens], device=model.device)).logits)
    return recorder.tensors


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a trace of a transformers model.")
    parser.add_argument("model")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--tokens", help="ids, such as 1,2,3")
    source.add_argument("--prompt")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--arithmetic", choices=DTYPES, default="f32")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    if args.tokens is None:
        tokens = transformers.AutoTokenizer.from_pretrained(args.model).encode(args.prompt)
    else:
        tokens = [int(word) for word in args.tokens.strip("[]").split(",")]
    config = transformers.AutoConfig.from_pretrained(args.model)
    loader: Any = transformers.AutoModelForImageTextToText
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        loader = transformers.AutoModelForCausalLM
    model = loader.from_pretrained(
        args.model, dtype=DTYPES[args.arithmetic], attn_implementation="eager"
    )
    metadata = {
        "format": "plumbline-trace",
        "version": "1",
        "maker": f"transformers {transformers.__version__}",
        "arithmetic": args.arithmetic,
    }
    partial = args.out.with_name(args.out.name + ".partial")
    save_file(trace(model.to(args.device).eval(), tokens), partial, metadata)
    partial.replace(args.out)


if __name__ == "__main__":
    main()
