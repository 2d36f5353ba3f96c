"""The commands that the wheel installs. The program itself is beside this file."""

import importlib
import os
import signal
import sys
from pathlib import Path


def plumb() -> None:
    # Python ignores these two, and the program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    launcher = Path(__file__).parent / "bin" / "plumb"
    os.execv("/bin/sh", ["sh", str(launcher), *sys.argv[1:]])


def run_with_transformers(script: str) -> None:
    try:
        module = importlib.import_module(f"{__name__}.{script}")
    except ModuleNotFoundError as error:
        sys.exit(f"{error}. Install the wheel again, with [transformers] after its name.")
    module.main()


def golden_command() -> None:
    run_with_transformers("golden")


def trace_command() -> None:
    run_with_transformers("trace_transformers")
