#!/usr/bin/env bash
# Fails if a layer of the library names one that comes after it, or if files in `auto` form a cycle. Tests may use any.
set -euo pipefail
cd "$(dirname "$0")/../crates/krylith/src"

later=(base comm backend data methods auto io)
while ((${#later[@]} > 1)); do
  layer=${later[0]}
  later=("${later[@]:1}")
  pattern=$(IFS='|' && echo "crate::(${later[*]})::")
  if grep -rnE --include='*.rs' --exclude=tests.rs --exclude-dir=tests "$pattern" "$layer"; then
    echo "The layer '$layer' uses a later one."
    exit 1
  fi
done

# Within `auto`, no file or folder may use one that uses it.
cd auto
for module in $(sed -nE 's/^(pub\(crate\) )?mod ([a-z_]+);/\2/p' mod.rs | grep -vx tests); do
  if [[ -d $module ]]; then
    { grep -hoP 'use super::\K[a-z_]+' "$module/mod.rs"; grep -rhoP 'crate::auto::\K[a-z_]+' "$module"; } || true
  else
    grep -hoP '(super|crate::auto)::\K[a-z_]+' "$module.rs" || true
  fi | sed "s/^/$module /"
done | tsort >/dev/null
