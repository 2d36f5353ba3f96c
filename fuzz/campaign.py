"""Fuzzes each target for a while. ci/fuzz builds the programs and then calls this."""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from words import as_dictionary, engine_words

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build-asan"
FUZZER = BUILD / "fuzz/plumb_fuzzer"
COUNTER = BUILD / "fuzz/plumb_fuzz_coverage"
CORPORA = BUILD / "corpora"
LIMITS = ["-timeout=60", "-rss_limit_mb=2560", "-max_len=65536", "-print_funcs=0"]
GRACE_SECONDS = 1200


@dataclass
class Outcome:
    name: str
    ok: bool
    cpu_seconds: int
    executions: int
    edges: int
    corpus_inputs: int


def cpu_seconds_of(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run(
    program: Path, target: str, flags: list[str], log: str, seconds: int = 0, **more: str
) -> bool:
    """Stops it after `seconds` of CPU time, if given, so that a busy machine fuzzes no less."""
    folder = CORPORA / target
    environment = {
        # Less bookkeeping for freed memory than by default, which is slow.
        "ASAN_OPTIONS": "quarantine_size_mb=32:malloc_context_size=6",
        # What repair and convert write is synced, which a disk makes slow.
        **({"TMPDIR": "/dev/shm"} if os.access("/dev/shm", os.W_OK) else {}),
        **os.environ,
        "PLUMB_FUZZ_TARGET": target,
        **more,
    }
    deadline = time.monotonic() + 20 * seconds + GRACE_SECONDS
    with (folder / log).open("wb") as out:
        command = [str(program), *LIMITS, *flags]
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=out)
    started = None  # Once the corpus has been replayed.
    while child.poll() is None:
        if seconds and started is None and b"INITED" in (folder / log).read_bytes():
            started = cpu_seconds_of(child.pid)
        if time.monotonic() > deadline:
            child.kill()
        elif started is not None and cpu_seconds_of(child.pid) - started >= seconds:
            child.send_signal(signal.SIGUSR1)
        time.sleep(0.2)
    return child.returncode == 0


def merge(target: str) -> None:
    folder = CORPORA / target
    shutil.rmtree(folder / "merged", ignore_errors=True)
    (folder / "merged").mkdir()
    if run(FUZZER, target, ["-merge=1", "merged", "corpus"], "merge.log"):
        shutil.rmtree(folder / "corpus")
        (folder / "merged").rename(folder / "corpus")


def saved_outcome(target: str) -> Outcome | None:
    """The sum of the runs on this corpus since the last one that failed."""
    path = CORPORA / target / "outcome.json"
    return Outcome(**json.loads(path.read_text())) if path.exists() else None


def fuzz(target: str, seconds: int) -> Outcome:
    folder = CORPORA / target
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    # What broke last time goes first, so that a run cannot come out clean by missing it.
    for old in folder.glob("broke-*"):
        old.rename(folder / "corpus" / old.name)
    flags = [
        "-print_final_stats=1",
        f"-dict={CORPORA / 'dictionary'}",
        "-artifact_prefix=broke-",
        "-entropic_scale_per_exec_time=1",
        "-len_control=0",
        "corpus",
    ]
    seeds, words = str(folder / "corpus"), str(CORPORA / "words.json")
    ok = run(FUZZER, target, flags, "log", seconds, PLUMB_FUZZ_SEEDS=seeds, PLUMB_FUZZ_WORDS=words)
    log = (folder / "log").read_text(errors="replace")
    executions = int([0, *re.findall(r"number_of_executed_units: (\d+)", log)][-1])
    edges = int([0, *re.findall(r" cov: (\d+)", log)][-1])
    print(f"{target}: {executions} executions, {edges} edges", flush=True)
    if not ok:
        print(*(line for line in log.splitlines()[-120:] if not line.startswith("#")), sep="\n")
        for broke in sorted(folder.glob("broke-*"))[:1]:
            shrink = ["-minimize_crash=1", "-max_total_time=5", "-exact_artifact_path=minimised"]
            run(FUZZER, target, [*shrink, broke.name], "minimise.log")
        print(f"{target} FAILED: see {folder}", flush=True)
    elif seconds >= 60:
        merge(target)
    inputs = len(list((folder / "corpus").iterdir()))
    outcome = Outcome(target, ok, seconds, executions, edges, inputs)
    earlier = saved_outcome(target)
    if earlier and earlier.ok and ok:
        outcome.cpu_seconds += earlier.cpu_seconds
        outcome.executions += earlier.executions
    (folder / "outcome.json").write_text(json.dumps(asdict(outcome)))
    return outcome


def profile_of_corpus(target: str) -> str:
    profile = str(CORPORA / target / "profile")
    if not run(
        COUNTER, target, ["-runs=0", "corpus"], "coverage.log", 0, LLVM_PROFILE_FILE=profile
    ):
        sys.exit(f"replaying the corpus of {target} failed: see {CORPORA / target}")
    return profile


def branch_coverage(targets: list[str], jobs: int) -> dict[str, dict[str, int]]:
    """Of engine/formats by file, when the corpora are replayed."""
    with ThreadPoolExecutor(jobs) as pool:
        profiles = list(pool.map(profile_of_corpus, targets))
    merged = str(CORPORA / "profile")
    subprocess.run(["llvm-profdata-19", "merge", "-o", merged, *profiles], check=True, timeout=300)
    export = ["llvm-cov-19", "export", "--summary-only", f"--instr-profile={merged}", str(COUNTER)]
    summary = json.loads(subprocess.check_output(export, timeout=300))
    return {
        Path(file["filename"]).name: {
            "branches": file["summary"]["branches"]["count"],
            "covered": file["summary"]["branches"]["covered"],
        }
        for file in summary["data"][0]["files"]
        if Path(file["filename"]).parent.name == "formats" and file["summary"]["branches"]["count"]
    }


def write_report(path: Path, outcomes: list[Outcome], jobs: int) -> None:
    files = branch_coverage([outcome.name for outcome in outcomes], jobs)
    total = {key: sum(file[key] for file in files.values()) for key in ("branches", "covered")}
    print(f"engine/formats: {total['covered']} of {total['branches']} branches")
    report = {
        "schema": 1,
        "command": "fuzz",
        "ok": True,
        "targets": [asdict(outcome) for outcome in outcomes],
        "coverage": {"folder": "engine/formats", **total, "files": files},
    }
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(report, indent=1) + "\n")
    draft.replace(path)
    print(f"Wrote {path}")


def main() -> int:
    environment = {**os.environ, "PLUMB_FUZZ_TARGET": ""}
    listed = subprocess.run([FUZZER], env=environment, capture_output=True, text=True, timeout=60)
    known = listed.stdout.replace(",", "").split()
    parser = argparse.ArgumentParser(prog="ci/fuzz", description=__doc__)
    parser.add_argument(
        "minutes", type=float, nargs="?", default=10, help="of CPU time for each target"
    )
    parser.add_argument("targets", nargs="*", help="default: " + ", ".join(known))
    parser.add_argument("--jobs", type=int, default=1, help="targets at a time")
    parser.add_argument("--report", type=Path, default=ROOT / "reports/fuzz.json")
    parser.add_argument("--no-report", action="store_true")
    arguments = parser.parse_args()
    seconds = round(arguments.minutes * 60)
    if not known or seconds < 1 or not set(arguments.targets) <= set(known):
        parser.error("give at least a second, and targets among: " + ", ".join(known))

    CORPORA.mkdir(exist_ok=True)
    words = engine_words(ROOT)
    (CORPORA / "dictionary").write_text(as_dictionary(words))
    (CORPORA / "words.json").write_text(json.dumps([list(word) for word in words]))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        outcomes = list(pool.map(lambda name: fuzz(name, seconds), arguments.targets or known))

    if not all(outcome.ok for outcome in outcomes):
        return 1
    latest = [outcome for name in known if (outcome := saved_outcome(name))]
    if not arguments.no_report and len(latest) == len(known) and all(each.ok for each in latest):
        write_report(arguments.report, latest, arguments.jobs)
    return 0


if __name__ == "__main__":
    sys.exit(main())
