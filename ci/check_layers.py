"""Fails if a folder of the engine includes a header from one that comes after it, or if
the library or its examples include what they may not."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
ENGINE = ROOT / "engine"


def violations() -> list[str]:
    order = re.findall(r"add_subdirectory\((\w+)\)", (ENGINE / "CMakeLists.txt").read_text())
    found = []
    for rank, layer in enumerate(order):
        for path in sorted((ENGINE / layer).rglob("*")):
            if path.suffix not in (".h", ".cpp", ".inc"):
                continue
            for used in re.findall(r'#include "(\w+)/', path.read_text(encoding="utf-8")):
                if used not in order[: rank + 1]:
                    found.append(f"{path}: {layer} may not use {used}")
    return found


def api_violations() -> list[str]:
    forbidden = {
        "api": r'#include "(?:cli|perf|fuzz)/.*',
        "api/plumbline": r"#include (?!<\w+>).*",
        "examples": r"#include (?!<\w+>|<plumbline/plumbline\.h>).*",
    }
    return [
        f"{path}: {folder} may not have {line}"
        for folder, pattern in forbidden.items()
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in (".h", ".cpp") and "build" not in path.relative_to(ROOT).parts
        for line in re.findall(pattern, path.read_text(encoding="utf-8"))
    ]


if __name__ == "__main__":
    sys.exit("\n".join(violations() + api_violations()) or 0)
