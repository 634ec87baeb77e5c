"""Times Krylith with no options beside the best of a few chosen peers, on a system from each of many fields.

It prints a Markdown table. A run of all the systems also writes that into performance.md.
"""

import argparse
import tempfile
from pathlib import Path

from ..options import DOCS, ROOT, method, parse
from ..page import PAGE, rewrite
from .cache import stored
from .summary import markdown
from .systems import FIELDS
from .trial import Trial

COMMAND = "benchmarks/run fields"
BEGIN = f"<!-- {COMMAND} writes from here -->"
LEAST_SCALE = 0.01


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=COMMAND, description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(FIELDS)} (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows (default: 1)")
    parser.add_argument("--seed", type=int, default=0, help="for the meshes, coefficients and loads (default: 0)")
    parser.add_argument("--timeout", type=float, default=60, help="the seconds that a process may take (default: 60)")
    parser.add_argument("--cache", type=Path, default=ROOT / "target/fields", help="(default: target/fields)")
    parser.add_argument("--generate", action="store_true", help="only store the systems in the cache")
    chosen = parse(parser)
    if unknown := set(chosen.names) - set(FIELDS):
        parser.error(f"there is no system named {min(unknown)}")
    if not (chosen.scale >= LEAST_SCALE and chosen.seed >= 0 and chosen.timeout > 0):
        parser.error(f"--scale must be at least {LEAST_SCALE}, --seed at least 0, and --timeout positive")
    return chosen


def main() -> None:
    chosen = arguments()
    outcomes = {}
    versions: dict[str, str] = {}
    for name in chosen.names or FIELDS:
        system = stored(name, chosen.scale, chosen.seed, chosen.cache)
        if chosen.generate:
            print(f"{system.rows:>9,} rows  {system.file('.npz')}", flush=True)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            trial = Trial(system, Path(scratch), chosen)
            outcomes[name] = trial.race()
            versions |= trial.versions
    if chosen.generate:
        return
    text = f"{method(COMMAND, f'scale {chosen.scale:g}, seed {chosen.seed}', chosen, versions)}\n\n{markdown(outcomes)}"
    print(text)
    if chosen.names:
        return
    page = (DOCS / PAGE).read_text(encoding="utf-8")
    if BEGIN in page:
        rewrite(page, BEGIN, text, chosen.output)
        print(f"\nwrote {chosen.output / PAGE}")
    else:
        print(f"\n{PAGE} is unchanged: it has no line {BEGIN}")


if __name__ == "__main__":
    main()
