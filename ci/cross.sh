# Sourced by the scripts that build for other systems, after they have set $build. Debian's packages
# are unpacked below that folder, so the system's own stay as they are.
# shellcheck shell=bash

# own_apt ARCHITECTURE ARGUMENTS...: apt-get with lists of its own and nothing installed.
own_apt() {
  mkdir -p "${build:?}"/apt/{lists,archives}/partial
  touch "$build/apt/status"
  apt-get -qq -o APT::Architecture="$1" -o APT::Architectures="$1" -o Debug::NoLocking=1 \
    -o Dir::State="$build/apt" -o Dir::State::status="$build/apt/status" -o Dir::Cache="$build/apt" \
    -o APT::Sandbox::User="$(id -un)" "${@:2}"
}

# unpack_package FILE FOLDER, with enough of dpkg's records to say where a file came from.
unpack_package() {
  local records=$2/var/lib/dpkg
  mkdir -p "$records/info"
  dpkg-deb --vextract "$1" "$2" >"$records/info/$(dpkg-deb --field "$1" Package).list"
  { dpkg-deb --field "$1" && printf 'Status: install ok installed\n\n'; } >>"$records/status"
}

# unpack_libraries ARCHITECTURE: what the build needs, into $build/sysroot.
unpack_libraries() {
  local sysroot=$build/sysroot libraries package link
  mapfile -t libraries < <(sed -n 's/^build://p' ci/packages.txt | grep -o '[^ ]*-dev' | grep -v mpi)
  [[ -f $sysroot/complete && $(<"$sysroot/complete") == "${libraries[*]}" ]] && return
  rm -rf "$sysroot"
  own_apt "$1" update
  own_apt "$1" install -y --download-only --no-install-recommends "${libraries[@]}" libstdc++-12-dev
  for package in "$build"/apt/archives/*.deb; do unpack_package "$package" "$sysroot"; done
  find "$sysroot" -type l -lname '/*' -print0 | while read -rd '' link; do
    ln -sfn "$sysroot$(readlink "$link")" "$link"
  done
  echo "${libraries[*]}" >"$sysroot/complete"
}

# configure_for_linux PROCESSOR MULTIARCH [FLAGS...]: against those libraries.
configure_for_linux() {
  local sysroot=$build/sysroot
  export PKG_CONFIG_SYSROOT_DIR=$sysroot
  export PKG_CONFIG_LIBDIR=$sysroot/usr/lib/$2/pkgconfig:$sysroot/usr/share/pkgconfig
  cmake -B "$build" -G Ninja --log-level=WARNING -DPLUMB_WERROR=ON \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$1" -DCMAKE_SYSROOT="$sysroot" \
    -DCMAKE_CXX_COMPILER="$1-linux-gnu-g++" -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER \
    -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE,PACKAGE}=ONLY "${@:3}"
}

# The libraries that read and check files, and their tests. These builds are about
# the widths of integers and not about speed, so they are made to compile fast.
# shellcheck disable=SC2034
portable_options=(-DPLUMB_NETWORK=OFF -DPLUMB_RUNTIME=OFF -DCMAKE_CXX_FLAGS_RELEASE="-Og -DXXH_NO_INLINE_HINTS=1"
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0)

# run_portable_tests [CTEST_FLAGS...]
run_portable_tests() {
  PLUMB_HEAVY_TESTS=${PLUMB_HEAVY_TESTS-1} \
    ctest --test-dir "$build" --output-on-failure --no-tests=error "$@"
}

# build_for_aarch64 [TARGET...]: with all but MPI. ci/aarch64 and ci/package share this build.
build_for_aarch64() {
  unpack_libraries arm64
  configure_for_linux aarch64 aarch64-linux-gnu -DPLUMB_{TESTS,MICRO,MPI}=OFF \
    -DPLUMB_{AUDIO,GRAMMARS,IMAGES,SERVER,VULKAN,ZEROMQ}=ON -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=16 \
    -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-L;$build/sysroot"
  cmake --build "$build" --target "${@:-all}"
}
