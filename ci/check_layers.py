"""Fails if a folder of the engine includes a header from one that comes after it."""

import re
import sys
from pathlib import Path

ENGINE = Path(__file__).parent.parent / "engine"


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


if __name__ == "__main__":
    sys.exit("\n".join(violations()) or 0)
