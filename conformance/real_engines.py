"""Runs `plumb conform` on real engines, sound and set up wrongly. ci/engines calls this."""

import argparse
import fnmatch
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

MODELS = [f"{name}-{kind}" for name in ("smollm2", "tiny") for kind in ("f16", "q8_0", "q4_k_m")]
MISTAKES = {
    "rope-base": "--rope-freq-base 30000",
    "rope-scale": "--rope-freq-scale 0.5",
    "norm-epsilon": "--override-kv llama.attention.layer_norm_rms_epsilon=float:0.01",
}
# On the suite's own models: the model, the cause, and the key that llama-server is told to misread.
FAMILY_MISTAKES = [
    ("glm4moe-f16", "router-function", "glm4moe.expert_gating_func=int:1"),
    ("deepseek2-f16", "router-groups-ignored", "deepseek2.expert_group_count=int:1"),
    ("deepseek2-f16", "router-scale-ignored", "deepseek2.expert_weights_scale=float:1"),
    ("deepseek2-f16", "router-renormalization", "deepseek2.expert_weights_norm=bool:false"),
    ("granitehybrid-f16", "rope-layers", "granitehybrid.rope.scaling.finetuned=bool:true"),
]
# The cases that change with the seed. conda-forge's llama.cpp has no AVX, so SmolLM2 gets only the
# first two for every seed, and all of them in the table.
SEEDED_CASES = ["logits/early", "logits/late", "text/*", "invariance/*"]
# The seeded models with a sliding window or a recurrent state, one of each kind.
STATE_MODELS = ["gemma3-f16", "qwen35-f16", "granitehybrid-f16", "lfm2-f16"]
# The engines' own faults, as the case and its cause or detail. The docs say where each one lies.
KNOWN_FAULTS = {
    "llama-server": [
        ("*/chat/malformed-call", "error-for-reply"),
        *((f"{model}/state/repeated", "engine-died:*") for model in STATE_MODELS[1:]),
        ("gpt-oss-*/logits/*", "yarn-rounding"),
        ("muse-glimmer-*/load/model", "*unknown model architecture*"),
    ],
    "ollama": [
        ("*/chat/malformed-call", "error-for-reply"),
        ("*/chat/malformed-call", "hangs-after-error"),
        ("*/chat/malformed-call", "reply-lost"),
        ("*/chat/schema", "schema-ignored"),
        ("scripted-gpt-oss/chat/finish-reason", "error-for-reply"),
        ("scripted-qwen3.5/chat/prompt-results", "template-differs"),
        ("gemma[34]-*/logits/*", "window-size"),
        ("gpt-oss-*/logits/*", "yarn-rounding"),
        ("muse-glimmer-*/load/model", "engine-refused:*"),
        ("nemotron_h_moe-*/load/model", "engine-refused:*"),
    ],
}
WITHOUT_CHAT_PART = ("--exclude", "*chat/*", "--exclude", "*state/*")
TEMPORARY_FOLDER = re.compile(rb"/[\w/.-]*/\.plumb-\d+-\d+\.partial/")

Result = dict[str, Any]


def failures(result: Result) -> list[str]:
    return [case["name"] for case in result["cases"] if case["verdict"] == "fail"]


def unknown_failures(engine: str, result: Result) -> list[str]:
    """Of the models without a known fault, since one fault fails several cases."""
    known = {case["name"].split("/")[0] for case in result["cases"] if is_known_fault(engine, case)}
    return [name for name in failures(result) if name.split("/")[0] not in known]


def is_known_fault(engine: str, case: Result) -> bool:
    found: str = case.get("cause") or case["detail"]
    return any(
        fnmatch.fnmatchcase(case["name"], name) and fnmatch.fnmatchcase(found, cause)
        for name, cause in KNOWN_FAULTS[engine]
    )


class Campaign:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.faults: list[str] = []
        # Their threads would spin while the reference works.
        os.environ["OMP_WAIT_POLICY"] = "passive"
        home = shlex.quote(str(args.models / "home"))
        self.commands = {
            "llama-server": shlex.quote(args.llama_server) + " -m {model} --port {port} -c 2048",
            "ollama": f"HOME={home} OLLAMA_CONTEXT_LENGTH=2048 {shlex.quote(args.ollama)} serve",
        }

    def conform(self, *words: str) -> Result:
        command = [self.args.plumb, "conform", "--json", *words]
        ended = subprocess.run(command, stdout=subprocess.PIPE, timeout=7200, check=False)
        result: Result = json.loads(TEMPORARY_FOLDER.sub(b"", ended.stdout))
        # Status 3 without an error is a run that compared no logits; callers see it in `judged`.
        has_error = any(finding["severity"] == "error" for finding in result["findings"])
        if (ended.returncode not in (0, 1) and has_error) or "cases" not in result:
            sys.exit(f"{shlex.join(command)}: {result['findings']}")
        return result

    def launched(self, engine: str, *words: str, flags: str = "") -> Result:
        command = f"{self.commands[engine]} {flags}"
        return self.conform(*words, "--engine", engine, "--launch", command)

    def path(self, model: str) -> str:
        return str(self.args.models / f"{model}.gguf")

    def note(self, label: str, is_right: bool, outcome: object) -> None:
        print(f"{'ok   ' if is_right else 'WRONG'} {label}: {outcome}", flush=True)
        if not is_right:
            self.faults.append(label)

    def seeds(self) -> list[Result]:
        rows = []
        for engine in self.commands:
            for model in MODELS:
                cases = SEEDED_CASES[: 2 if model.startswith("smollm2") else None]
                chosen = [word for case in cases for word in ("--case", case)]
                alarms, share, lean, judged = [], 0.0, 0.0, 0
                for seed in range(self.args.seeds):
                    result = self.launched(engine, self.path(model), "--seed", str(seed), *chosen)
                    alarms += [f"{name} with seed {seed}" for name in failures(result)]
                    judged += result["judged"]
                    for case in (case for case in result["cases"] if "error" in case):
                        shares = (case["error"] / case["error_limit"], case["worst_share_of_limit"])
                        share = max(share, (case["kl"] / case["kl_limit"]) ** 0.5, *shares)
                        lean = max(lean, case.get("lean", 0))
                detail = f"{judged} seeds of {' '.join(cases)}"
                detail += f": at most {share:.2f} of a limit, lean {lean:.2f}"
                is_right = judged > 0 and not alarms
                rows.append(self.row(f"{engine}/{model}", is_right, ", ".join([detail, *alarms])))
        return [{"model": "no false alarm", "cases": rows}]

    def mistakes(self) -> list[Result]:
        rows = []
        for model in MODELS:
            for cause, flags in MISTAKES.items():
                words = (self.path(model), "--case", "logits/early")
                case = self.launched("llama-server", *words, flags=flags)["cases"][0]
                is_named = case["verdict"] == "fail" and case.get("cause") == cause
                rows.append(self.row(f"llama-server/{model}/{cause}", is_named, case["detail"]))
        for model, cause, setting in FAMILY_MISTAKES:
            name, flags = f"{model}/logits/early", f"--override-kv {setting}"
            case = self.launched("llama-server", "--case", name, flags=flags)["cases"][0]
            is_named = case["verdict"] == "fail" and case.get("cause") == cause
            rows.append(self.row(f"llama-server/{model}/{cause}", is_named, case["detail"]))
        return [{"model": "wrong settings are named", "cases": rows}]

    def chat(self) -> list[Result]:
        names = ["*/chat/*", *(f"{model}/state/*" for model in STATE_MODELS)]
        chosen = [word for name in names for word in ("--case", name)]
        results = []
        for engine in self.commands:
            # An engine's threads only wait for each other on models this small.
            flags = "-t 1" if engine == "llama-server" else ""
            results.append(self.launched(engine, *chosen, flags=flags))
            results[-1]["model"] = "chat and state"
            failed = [case for case in results[-1]["cases"] if case["verdict"] == "fail"]
            for case in failed:
                case["expected_to_fail"] = is_known_fault(engine, case)
                self.note(f"{engine}/{case['name']}", case["expected_to_fail"], case["detail"])
            results[-1]["ok"] = all(case["expected_to_fail"] for case in failed)
            passed = sum(case["verdict"] == "pass" for case in results[-1]["cases"])
            self.note(f"{engine} passes chat and state cases", passed > len(failed), passed)
        return results

    def row(self, name: str, is_right: bool, detail: str) -> Result:
        self.note(name, is_right, detail)
        return {"name": name, "verdict": "pass" if is_right else "fail", "detail": detail}

    def table(self) -> list[Result]:
        results = []
        for engine in self.commands:
            results.append(self.launched(engine, *WITHOUT_CHAT_PART))
            print(f"      {engine} on the seeded models fails {failures(results[-1])}", flush=True)
            unknown = unknown_failures(engine, results[-1])
            self.note(f"{engine} has only its known faults", not unknown, unknown)
            for model in MODELS[:3]:
                loaders = ("--exclude", "load/*", "--exclude", "refuse/*", *WITHOUT_CHAT_PART)
                results.append(self.launched(engine, self.path(model), *loaders))
                self.note(f"{engine}/{model}", results[-1]["ok"], failures(results[-1]))
        if not self.args.dllama:
            print("Skipped: distributed-llama, for want of --dllama.", flush=True)
            return results
        for nodes in (1, 2):
            engine = f"dllama={shlex.quote(self.args.dllama)}"
            results.append(self.conform("--engine", engine, "--nodes", str(nodes)))
            wrong = {name.split("/")[0] for name in failures(results[-1])}
            expected = {"llama-6-heads-f32"} if nodes == 2 else set()
            is_right = results[-1]["judged"] and wrong == expected
            self.note(f"dllama on {nodes}", is_right, failures(results[-1]))
        return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--plumb", "--llama-server", "--ollama"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--dllama")
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("parts", nargs="*")
    args = parser.parse_args()

    campaign = Campaign(args)
    parts = {name: getattr(campaign, name) for name in ("table", "chat", "mistakes", "seeds")}
    if not set(args.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for part in args.parts or parts:
        # Evidence holds an engine's log, with the paths of this machine.
        fresh = [{"schema": 1, **result, "findings": [], "part": part} for result in parts[part]()]
        lines = args.out.read_text().splitlines() if args.out.exists() else []
        kept = [line for line in lines if json.loads(line)["part"] != part]
        partial = args.out.with_suffix(".partial")
        partial.write_text("".join(f"{line}\n" for line in [*kept, *map(json.dumps, fresh)]))
        partial.replace(args.out)
    sys.exit(f"Wrong: {', '.join(campaign.faults)}" if campaign.faults else 0)


if __name__ == "__main__":
    main()
