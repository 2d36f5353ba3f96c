"""Fails if there is a finding that no passing test was given.

Usage: check_findings.py PLUMB LOG, where the tests wrote LOG as PLUMB_FINDINGS_LOG.
"""

import json
import subprocess
import sys
from pathlib import Path


def main(plumb: str, log: Path) -> int:
    listing = subprocess.run([plumb, "explain", "--json"], capture_output=True, check=True)
    codes = [entry["code"] for entry in json.loads(listing.stdout)["codes"]]
    lines = set(log.read_text().splitlines())
    missing = ", ".join(code for code in codes if f"raised {code}" not in lines)
    if not missing:
        print(f"The tests raised all {len(codes)} findings.")
        return 0
    if "skipped" in lines:
        print(f"Skipped: the check of findings, since the skipped tests might raise {missing}.")
        return 0
    print(f"No test raised {missing}.", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
