"""The options that the benchmarks share, and the sentence that records them."""

import argparse
import platform
import re
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the shared options. In the result, `library` is MKL's file, if there is one."""
    parser.add_argument("--cores", type=int, default=2, help="our threads, and PETSc's ranks (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=2, help="a solve's time is the best of so many (default: 2)")
    parser.add_argument("--mkl", type=Path, help="the folder with libmkl_rt (default: the environment's, if any)")
    parser.add_argument("--output", type=Path, default=DOCS, help="the folder for the results (default: docs)")
    chosen = parser.parse_args()
    if min(chosen.cores, chosen.rounds) < 1:
        parser.error("--cores and --rounds must be at least 1")
    chosen.library = min((chosen.mkl or Path(sys.prefix, "lib")).glob("libmkl_rt.so*"), default=None)
    if chosen.mkl and not chosen.library:
        parser.error(f"there is no libmkl_rt.so in {chosen.mkl}")
    return chosen


def method(command: str, size: str, chosen: argparse.Namespace, versions: dict[str, str]) -> str:
    description = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", description.read_text() if description.exists() else "")
    packages = [path.name.split("-") for path in Path(sys.prefix, "conda-meta").glob("hypre-*.json")]
    peers = {**{name: version for name, version, *_ in packages}, **versions}
    return textwrap.fill(
        f"Measured by `{command}` ({size}, best of {chosen.rounds}) on {chosen.cores} cores of "
        f"{model[1] if model else platform.machine()}, under {platform.system()}, against "
        f"{', '.join(f'{name} {peers[name]}' for name in ('PETSc', 'hypre', 'MKL') if name in peers)}.",
        width=116,
    )
