"""Fails if a folder includes a header from one that it may not use."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent

# Each of these may use itself, the engine, and what is listed.
ABOVE_THE_ENGINE = {
    "conformance": "",
    "conformance/replay": "",
    "conformance/trace": "conformance conformance/replay",
    "conformance/conversion": "conformance conformance/replay conformance/trace",
    "conformance/engines": "conformance/replay",
    "conformance/scripted": "",
    "conformance/cases": "conformance conformance/engines conformance/replay conformance/scripted",
    "perf/limits": "",
    "perf/micro": "perf/limits",
    "perf/results": "perf/limits",
    "perf/bench": "perf/results",
    "perf/report": "perf/results",
    "api": "api/plumbline conformance",
    "cli": "conformance conformance/replay conformance/trace conformance/cases"
    " conformance/conversion conformance/scripted perf/bench perf/report perf/results",
    "fuzz": "conformance conformance/engines conformance/trace conformance/cases"
    " perf/report perf/results",
}
# What users compile has nothing of ours but this.
PUBLIC = {"api/plumbline": "", "examples": "api/plumbline"}
TESTS = ("/tests", "/scenarios", "/test_support")


def allowed_uses() -> dict[str, set[str]]:
    listed = re.findall(r"add_subdirectory\((\w+)\)", (ROOT / "engine/CMakeLists.txt").read_text())
    engine = [f"engine/{name}" for name in listed]
    uses = {layer: set(engine[: rank + 1]) for rank, layer in enumerate(engine)}
    uses |= {layer: {layer, *engine, *more.split()} for layer, more in ABOVE_THE_ENGINE.items()}
    return uses | {layer: set(more.split()) for layer, more in PUBLIC.items()}


def layer_of(path: Path, layers: set[str]) -> str:
    """The nearest folder that is a layer. Tests are none, and may use anything."""
    folders = [each.as_posix() for each in path.relative_to(ROOT).parents]
    return next((each for each in folders if each in layers or each.endswith(TESTS)), "")


def headers_of(source: Path) -> list[Path]:
    names = re.findall(r'#include ["<](\w+/[^">]+)', source.read_text(encoding="utf-8"))
    places = (folder / name for name in names for folder in (ROOT, ROOT / "engine", ROOT / "api"))
    return [place for place in places if place.is_file()]


def violations() -> list[str]:
    uses = allowed_uses()
    layers = set(uses)
    sources = {
        path
        for top in {layer.partition("/")[0] for layer in layers}
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".h", ".cpp", ".inc") and "build" not in path.relative_to(ROOT).parts
    }
    return [
        f"{source}: {layer or 'a folder without a rule'} may not use {header.relative_to(ROOT)}"
        for source in sorted(sources)
        if not (layer := layer_of(source, layers)).endswith(TESTS)
        for header in headers_of(source)
        if layer_of(header, layers) not in uses.get(layer, set())
    ]


if __name__ == "__main__":
    sys.exit("\n".join(violations()) or 0)
