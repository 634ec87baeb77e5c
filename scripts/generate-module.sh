#!/usr/bin/env bash
# Writes the Fortran module from its template, in which the lines between !@each and !@end stand for one copy for each
# scalar type. With --verify, only checks that it is current.
set -euo pipefail
cd "$(dirname "$0")/../crates/krylith-c"

expanded() {
  awk '
    BEGIN {
      split("s d c z", letters)
      split("real(c_float) real(c_double) complex(c_float_complex) complex(c_double_complex)", types)
      split("KRYLITH_FLOAT KRYLITH_DOUBLE KRYLITH_COMPLEX_FLOAT KRYLITH_COMPLEX_DOUBLE", scalars)
    }
    /^!@each$/ { inside = 1; section = ""; next }
    /^!@end$/ {
      for (k = 1; k <= 4; k++) {
        copy = section
        gsub(/@S@/, letters[k], copy)
        gsub(/@TYPE@/, types[k], copy)
        gsub(/@SCALAR@/, scalars[k], copy)
        printf "%s", copy
      }
      inside = 0
      next
    }
    inside { section = section $0 "\n"; next }
    { print }
  ' krylith.f90.in
}

if [[ ${1:-} == --verify ]]; then
  expanded | diff - include/krylith.f90
else
  expanded >include/krylith.f90
fi
