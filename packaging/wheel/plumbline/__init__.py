"""The commands that the wheel installs. The program itself is beside this file."""

import ctypes
import importlib
import os
import signal
import struct
import subprocess
import sys
from pathlib import Path


def end_children_with_this_process() -> None:
    """On Windows, by a Job Object. Killing `plumb` would otherwise leave the program running."""
    extended_limits, kill_on_close = 9, 0x2000
    kernel = vars(ctypes)["windll"].kernel32
    job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
    limits = struct.pack("16xI124x", kill_on_close)
    kernel.SetInformationJobObject(job, extended_limits, limits, len(limits))
    kernel.AssignProcessToJobObject(job, ctypes.c_void_p(kernel.GetCurrentProcess()))


def plumb() -> None:
    os.environ.setdefault("PLUMB_PYTHON", sys.executable)
    programs = Path(__file__).parent / "bin"
    if sys.platform == "win32":
        # Windows has no exec. The program gets Ctrl-C too, and is waited for.
        signal.signal(signal.SIGINT, lambda *_: None)
        end_children_with_this_process()
        status = subprocess.call([programs / "plumb.exe", *sys.argv[1:]])
        sys.exit(ctypes.c_int32(status).value)
    # Python ignores these two, and the program would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv("/bin/sh", ["sh", str(programs / "plumb"), *sys.argv[1:]])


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
