# Sourced by the scripts beside it: stops at the first failure, and works from the project's root.
# shellcheck shell=bash
set -euo pipefail
caller_folder=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# from_caller 'PATH [FLAGS]' makes a path that the user typed hold from here too.
from_caller() {
  if [[ $1 != /* && -e $caller_folder/${1%% -*} ]]; then echo "$caller_folder/$1"; else echo "$1"; fi
}

# A compiler needs up to a gigabyte, and small boards have more cores than that.
cores=$(nproc)
gigabytes=$(awk '/^MemAvailable/ { print int($2 / 1048576) }' /proc/meminfo)
jobs=$((gigabytes < 1 ? 1 : gigabytes < cores ? gigabytes : cores))
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs}
export CTEST_PARALLEL_LEVEL=${CTEST_PARALLEL_LEVEL:-$jobs}

# ccache fails every compilation if it cannot write its folder.
[[ -w ${HOME:-} || -n ${CCACHE_DIR:-} ]] || export CCACHE_DIR=$PWD/.cache/ccache

# configure PRESET FOLDER [FLAGS...]. CMake refuses a folder that another generator made.
configure() {
  if [[ -f $2/Makefile ]]; then rm -rf "$2/Makefile" "$2/CMakeCache.txt" "$2/CMakeFiles"; fi
  cmake --preset "$1" --log-level=WARNING "${@:3}" >/dev/null
}

# The sanitizers' fixed address map clashes with the wider randomization of recent kernels.
fixed_addresses() {
  if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}
