# Sourced by the tests that are scripts. Their status for a skip is 77.
# shellcheck shell=sh

# skip REASON: for something that a CI machine should have, so that there it is a failure.
skip() {
  if [ "${CI:-}" = true ]; then
    echo "CI=true, and this test would be skipped: $1" >&2
    exit 1
  fi
  echo "Skipped: $1" >&2
  exit 77
}

# make_venv FOLDER. Only an index that is out of reach is a skip; pins that it lacks are a failure.
make_venv() {
  python3 -m venv --clear "$1" || skip "python3-venv is not installed"
  "$1/bin/pip" index versions --retries 1 pip >/dev/null || skip "pip cannot reach an index"
}
