"""Runs plumb.exe, and Linux's plumb beside it.

PLUMB_WINDOWS and PLUMB_LINUX name the two. Off Windows, the first runs under Wine.
"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

UNDER_WINE = sys.platform != "win32"
EXE = Path(os.environ["PLUMB_WINDOWS"])
FIXTURES = Path(__file__).resolve().parents[3] / "fixtures"
MODELS = FIXTURES / "models"
FOREIGN = "Modèle модель 🦙"  # No code page has all of these.
PATIENCE = 120


def spelled(word):
    return (
        "Z:" + str(word).replace("/", "\\") if UNDER_WINE and isinstance(word, Path) else str(word)
    )


def command(*words):
    return [*["wine"] * UNDER_WINE, str(EXE), *map(spelled, words)]


def linux_command(*words):
    if not os.environ.get("PLUMB_LINUX"):
        raise unittest.SkipTest("PLUMB_LINUX names no program")
    return [os.environ["PLUMB_LINUX"], *map(str, words)]


def report(*words, status=0, given=b"", on=command, **variables):
    end = subprocess.run(
        on(*words, "--json"),
        input=given,
        capture_output=True,
        check=False,
        timeout=10 * PATIENCE,
        env=os.environ | {name: spelled(value) for name, value in variables.items()},
    )
    if end.returncode != status:
        raise AssertionError(f"status {end.returncode}: {end.stdout[-2000:]!r} {end.stderr!r}")
    return json.loads(end.stdout)


def error(*words, **options):
    findings = report(*words, status=1, **options)["findings"]
    return next(each for each in findings if each["severity"] == "error")


class InFolder(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix=FOREIGN)
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.model = self.folder / "模型.gguf"

    def logits(self, model, *flags, **options):
        out = self.folder / "输出.npy"
        return report("logits", model, "--tokens", "1,2,3", "--out", out, *flags, **options)

    def logits_hash(self, model, *flags, **options):
        return self.logits(model, *flags, **options)["logits_hash"]

    def listening(self, *words, on=command):
        """Starts a worker or a server on loopback, and gives its process and its address."""
        line = on(*words, "--host", "127.0.0.1", "--port", "0")
        child = self.enterContext(subprocess.Popen(line, stdout=subprocess.PIPE, text=True))
        self.addCleanup(child.kill)
        return child, child.stdout.readline().split()[-1]
