"""Runs programs with a deadline, and says what they used."""

import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any

DEADLINE_S = 3600


def finish_with_usage(process: subprocess.Popen[bytes]) -> tuple[int, resource.struct_rusage]:
    """Its wait status, and what it used."""
    deadline = threading.Timer(DEADLINE_S, process.kill)
    deadline.start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
    finally:
        deadline.cancel()
    return status, usage


def finish(process: subprocess.Popen[bytes]) -> tuple[int, int]:
    """Its wait status, and the most memory that it had resident, in KiB."""
    status, usage = finish_with_usage(process)
    return status, usage.ru_maxrss


def run_measured(command: list[str]) -> tuple[Any, float]:
    """The JSON that a command prints, and the most memory that it had resident, in MiB."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as log:
        status, peak_kib = finish(subprocess.Popen(command, stdout=out, stderr=log))
        out.seek(0)
        log.seek(0)
        if status != 0:
            said = (log.read() + out.read())[-2000:].decode(errors="replace")
            sys.exit(f"{shlex.join(command)} failed:\n{said}")
        return json.load(out), peak_kib / 1024


def run_watched(command: list[str], on_log_line: Callable[[bytes], None]) -> Any:
    """The JSON that a command prints. Each line of its log is passed on as it comes."""
    with tempfile.TemporaryFile() as out:
        with subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE) as process:
            deadline = threading.Timer(DEADLINE_S, process.kill)
            deadline.start()
            try:
                for line in process.stderr or ():
                    on_log_line(line)
            finally:
                deadline.cancel()
        out.seek(0)
        if process.returncode != 0:
            sys.exit(
                f"{shlex.join(command)} failed:\n{out.read()[-2000:].decode(errors='replace')}"
            )
        return json.load(out)
