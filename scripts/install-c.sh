#!/usr/bin/env bash
# Builds the C library and installs it with its header, Fortran module and pkg-config file.
#   scripts/install-c.sh PREFIX [CARGO OPTIONS]
# PROFILE names a Cargo profile other than release, and DESTDIR a folder to stage the files in.
set -euo pipefail
prefix=$(realpath -ms "${1:?usage: scripts/install-c.sh PREFIX [CARGO OPTIONS]}")
shift
cd "$(dirname "$0")/.."
profile=${PROFILE:-release}
built=${CARGO_TARGET_DIR:-target}/${profile/#dev/debug}
root=${DESTDIR:-}$prefix

log=$(mktemp)
trap 'rm "$log"' EXIT
cargo rustc --locked --color never --package krylith-c --profile "$profile" "$@" -- --print native-static-libs 2>&1 | tee "$log"
static_libs=$(sed -n 's/^note: native-static-libs: //p' "$log")
version=$(cargo pkgid krylith-c | sed 's/.*[#@]//')

install -D -m 644 -t "$root/include" crates/krylith-c/include/*
install -D -m 644 -t "$root/lib" "$built/libkrylith.a"
install -D -m 755 -t "$root/lib" "$built/libkrylith.so"
mkdir -p "$root/lib/pkgconfig"
template=$(<crates/krylith-c/krylith.pc.in)
template=${template/@PREFIX@/"${prefix// /\\ }"}
template=${template/@VERSION@/"$version"}
echo "${template/@STATIC_LIBS@/"$static_libs"}" >"$root/lib/pkgconfig/krylith.pc"
echo "Installed. Put $prefix/lib/pkgconfig on PKG_CONFIG_PATH, and $prefix/lib on LD_LIBRARY_PATH."
