#!/usr/bin/env bash
# Builds the C library and installs it with its header, Fortran module, pkg-config file and CMake package.
#   scripts/install-c.sh PREFIX [CARGO OPTIONS]
# PROFILE names a Cargo profile other than release, and DESTDIR a folder to stage the files in.
set -euo pipefail
prefix=$(realpath -ms "${1:?usage: scripts/install-c.sh PREFIX [CARGO OPTIONS]}")
shift
cd "$(dirname "$0")/.."
profile=${PROFILE:-release}
built=${CARGO_TARGET_DIR:-target}/${profile/#dev/debug}
root=${DESTDIR:-}$prefix
version=$(cargo pkgid krylith-c | sed 's/.*[#@]//')
major=${version%%.*}
soname=libkrylith.so.$major

log=$(mktemp)
trap 'rm "$log"' EXIT
cargo rustc --locked --color never --package krylith-c --profile "$profile" "$@" \
  -- --print native-static-libs -C "link-arg=-Wl,-soname,$soname" 2>&1 | tee "$log"
static_libs=$(sed -n 's/^note: native-static-libs: //p' "$log")

# Fills in a template of the crate's, and puts it into a folder under the prefix.
configure() {
  local text
  text=$(<"crates/krylith-c/$1.in")
  text=${text//@PREFIX@/"${prefix// /\\ }"}
  text=${text//@VERSION@/"$version"}
  text=${text//@MAJOR@/"$major"}
  text=${text//@SONAME@/"$soname"}
  mkdir -p "$root/$2"
  echo "${text//@STATIC_LIBS@/"$static_libs"}" >"$root/$2/${1##*/}"
}

install -D -m 644 -t "$root/include" crates/krylith-c/include/* adapters/eigen/krylith_eigen.hpp
install -D -m 644 -t "$root/lib" "$built/libkrylith.a"
install -m 755 "$built/libkrylith.so" "$root/lib/libkrylith.so.$version"
ln -sf "libkrylith.so.$version" "$root/lib/$soname"
ln -sf "$soname" "$root/lib/libkrylith.so"
configure krylith.pc lib/pkgconfig
configure cmake/KrylithConfig.cmake lib/cmake/Krylith
configure cmake/KrylithConfigVersion.cmake lib/cmake/Krylith
echo "Installed. Put $prefix on CMAKE_PREFIX_PATH, or $prefix/lib/pkgconfig on PKG_CONFIG_PATH and $prefix/lib on LD_LIBRARY_PATH."
