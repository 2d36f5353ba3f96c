"""The names and magic numbers that the engine looks for, taken from its source."""

import re
from pathlib import Path

FOLDERS = (
    "engine/formats",
    "engine/tokenizer",
    "engine/chat",
    "engine/model",
    "engine/diagnose",
    "engine/load",
    "perf/results",
    "conformance/engines",
    "conformance/trace",
)
LITERAL = re.compile(r'"((?:[^"\\\n]|\\.)*)"')
LONGEST = 48


def literals_in(source: str) -> set[bytes]:
    found = set()
    for line in source.splitlines():
        if line.startswith("#include"):
            continue
        for literal in LITERAL.findall(line):
            text = literal.encode().decode("unicode_escape")
            found.add(text.encode("latin-1", errors="ignore"))
    return found


def engine_words(root: Path) -> list[bytes]:
    words: set[bytes] = set()
    for folder in FOLDERS:
        for path in (root / folder).rglob("*"):
            if path.suffix in (".cpp", ".h") and path.parent.name != "tests":
                words |= literals_in(path.read_text(encoding="utf-8"))
    # Some are lists of keys, or of patterns for them.
    lists = [word.split() for word in words if b"_" in word]
    words |= {part.strip(b"*") for parts in lists for part in parts if b"_" in part}
    # Longer phrases are messages.
    return sorted(word for word in words if 0 < len(word) <= LONGEST and word.count(b" ") < 3)


def as_dictionary(words: list[bytes]) -> str:
    """In libFuzzer's format."""
    return "".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in words)
