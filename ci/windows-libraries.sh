# Sourced by ci/windows. Debian has few MinGW packages, so our libraries are built from its source
# packages, into $prefix.
# shellcheck shell=bash

prefix=${build:?}/prefix
target=x86_64-w64-mingw32
export PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig
mingw=(-G Ninja --log-level=WARNING -Wno-dev --no-warn-unused-cli -DCMAKE_SYSTEM_NAME=Windows
  -DCMAKE_SYSTEM_PROCESSOR=AMD64 -DCMAKE_C_COMPILER="$target-gcc-posix"
  -DCMAKE_CXX_COMPILER="$target-g++-posix" -DCMAKE_RC_COMPILER="$target-windres"
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_EXE_LINKER_FLAGS=-static -DPKG_CONFIG_ARGN=--static
  -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR:PATH=lib -DCMAKE_FIND_ROOT_PATH="$prefix"
  -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER
  -DCMAKE_FIND_ROOT_PATH_MODE_{LIBRARY,INCLUDE,PACKAGE}"=ONLY")

source_apt() {
  own_apt amd64 -o Dir::Etc::SourceList="$build/sources.list" -o Dir::Etc::SourceParts=- "$@"
}

# From the mirrors that this machine takes Debian's binary packages from.
list_sources() {
  [[ ${has_listed_sources:-} ]] && return
  own_apt amd64 update
  # shellcheck disable=SC2016
  own_apt amd64 indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    'Created-By: Packages' 'Origin: Debian' 'Component: main' | sort -u >"$build/sources.list"
  [[ -s $build/sources.list ]] || { echo "apt is configured with no mirror of Debian." >&2 && exit 1; }
  source_apt update
  has_listed_sources=yes
}

# with_cmake FOLDER [FLAGS...], where FOLDER holds the CMakeLists.txt.
with_cmake() {
  cmake -S "source/$1" -B build "${mingw[@]}" -DBUILD_{SHARED_LIBS,TESTING}=OFF \
    -DCMAKE_{C,CXX}_FLAGS_RELEASE="-O2 -DNDEBUG" "${@:2}"
  cmake --build build --target install
}

with_autotools() {
  autoreconf --install source
  source/configure --host=$target CC=$target-gcc-posix --prefix="$prefix" --disable-shared "$@"
  make -j "${jobs:?}" install
}

# library SOURCE_PACKAGE COMMAND...
library() {
  local work=$build/libraries/$1
  [[ -f $work/installed ]] && return
  echo "Building $1 for Windows; the log is $work/log" >&2
  list_sources
  rm -rf "$work"
  mkdir -p "$work"
  (
    cd "$work" || exit
    source_apt source --download-only "$1"
    dpkg-source -q --no-check --extract ./*.dsc source
    "${@:2}"
  ) &>"$work/log"
  touch "$work/installed"
}

# Debian's own zlib for MinGW, and headers that are the same on every system.
mkdir -p "$prefix"/{include,lib/cmake,lib/pkgconfig}
cp -u /usr/$target/include/{zconf,zlib}.h "$prefix/include"
cp -u /usr/$target/lib/libz.a "$prefix/lib"
sed "s|/usr/$target|$prefix|" /usr/$target/lib/pkgconfig/zlib.pc >"$prefix/lib/pkgconfig/zlib.pc"
ln -sf /usr/include/{boost,vulkan,vk_video} "$prefix/include"
mkdir -p "$prefix/lib/headers/cmake"
cp -ru /usr/lib/*/cmake/{Boost-1.81*,boost_headers-1.81*} "$prefix/lib/headers/cmake"
mingw+=(-DBoost_DIR="$(echo "$prefix"/lib/headers/cmake/Boost-*)")

library fmtlib with_cmake . -DFMT_{DOC,TEST}=OFF
library nlohmann-json3 with_cmake . -DJSON_BuildTests=OFF
library xxhash with_cmake cmake_unofficial -DXXHASH_BUILD_XXHSUM=OFF
library utf8proc with_cmake .
library pcre2 with_cmake . -DPCRE2_SUPPORT_JIT=ON -DPCRE2_BUILD_{PCRE2GREP,TESTS}=OFF
library cli11 with_cmake . -DCLI11_BUILD_{TESTS,EXAMPLES,DOCS}=OFF
library googletest with_cmake . -DBUILD_GMOCK=OFF -DCMAKE_CXX_FLAGS_RELEASE=-O0
library curl with_cmake . -D{CURL_USE_SCHANNEL,HTTP_ONLY,ENABLE_UNICODE}=ON \
  -D{BUILD_CURL_EXE,CURL_USE_LIBPSL,CURL_USE_LIBSSH2,USE_LIBIDN2,CURL_ZLIB,ENABLE_MANUAL}=OFF
library libsodium with_autotools --enable-minimal --disable-ssp
# We speak CURVE ourselves. Its wait is select(), since WSAPoll may miss a failed connection.
library zeromq3 with_cmake . -DPOLLER=select -DCMAKE_SYSTEM_VERSION=10.0 -DZMQ_WIN32_WINNT=0x0A00 \
  -D{BUILD_SHARED,BUILD_TESTS,ENABLE_CURVE,WITH_LIBSODIUM,ENABLE_DRAFTS,ENABLE_WS,WITH_DOCS}=OFF \
  -D{WITH_PERF_TOOL,ENABLE_CPACK,ZMQ_HAVE_IPC}=OFF
# libsndfile reads FLAC only if it has all of Xiph's codecs.
library libogg with_cmake . -DINSTALL_DOCS=OFF
library libvorbis with_cmake .
library opus with_autotools --disable-{doc,extra-programs,stack-protector,intrinsics,rtcd} \
  CFLAGS='-O0 -D_FORTIFY_SOURCE=0'
library flac with_cmake . -D{BUILD_CXXLIBS,BUILD_PROGRAMS,BUILD_EXAMPLES,BUILD_DOCS,INSTALL_MANPAGES}=OFF \
  -D{WITH_FORTIFY_SOURCE,WITH_STACK_PROTECTOR,WITH_ASM}=OFF
library libsndfile with_cmake . -D{BUILD_PROGRAMS,BUILD_EXAMPLES,ENABLE_MPEG,ENABLE_CPACK}=OFF \
  -DCMAKE_C_FLAGS=-DFLAC__NO_DLL
library libsamplerate with_cmake . -DLIBSAMPLERATE_EXAMPLES=OFF
# Its static library cannot be built alone, and has other names than Debian's.
library libspng with_cmake . -DBUILD_EXAMPLES=OFF
rm -f "$prefix"/lib/libspng.dll*
ln -sf libspng_static.a "$prefix/lib/libspng.a"
ln -sf libspng.pc "$prefix/lib/pkgconfig/spng.pc"
library libjpeg-turbo with_cmake . -D{ENABLE_SHARED,WITH_SIMD,WITH_TURBOJPEG}=OFF
