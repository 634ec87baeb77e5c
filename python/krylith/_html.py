"""A report as HTML, for notebooks. It takes its colours from the page, so that it suits a dark one."""

import html
import math

import numpy as np
from numpy.typing import NDArray

_WIDTH = 300
_HEIGHT = 100
_CELL = 'style="text-align:left;vertical-align:top"'


def _rows(summary: str) -> list[tuple[str, str]]:
    """The lines of the summary, so that both say the same. A label is indented by two spaces."""
    rows = []
    for line in summary.splitlines()[1:]:
        label, _, text = line.strip().partition("  ") if line.startswith("  ") else ("", "", line)
        rows.append((label, text.strip()))
    return rows


def _plot(history: NDArray[np.float64]) -> str:
    """The residual against the iterations, on a logarithmic scale."""
    iterations = np.flatnonzero(np.isfinite(history) & (history > 0))
    if len(iterations) < 3:
        return ""
    # The page shows no more points than it has pixels.
    iterations = iterations[np.unique(np.linspace(0, len(iterations) - 1, _WIDTH).round().astype(int))]
    digits = np.log10(history[iterations])
    top = math.ceil(digits.max())
    bottom = min(math.floor(digits.min()), top - 1)
    across = _WIDTH * iterations / iterations[-1]
    down = _HEIGHT * (top - digits) / (top - bottom)
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True))
    return (
        f'<svg role="img" aria-label="The residual in each iteration" width="{_WIDTH + 50}" height="{_HEIGHT + 26}" '
        f'viewBox="-45 -8 {_WIDTH + 50} {_HEIGHT + 26}" font-size="11" fill="currentColor" text-anchor="end">'
        f'<path d="M0 0V{_HEIGHT}H{_WIDTH}" fill="none" stroke="currentColor" opacity="0.4"/>'
        f'<polyline points="{points}" fill="none" stroke="currentColor" stroke-width="1.5"/>'
        f'<text x="-5" y="4">1e{top}</text><text x="-5" y="{_HEIGHT + 4}">1e{bottom}</text>'
        f'<text x="{_WIDTH}" y="{_HEIGHT + 14}">iteration {iterations[-1]}</text></svg>'
    )


def as_html(summary: str, history: NDArray[np.float64], options: str) -> str:
    rows = [(html.escape(label), html.escape(text)) for label, text in _rows(summary)]
    if plot := _plot(history):
        rows.append(("history", plot))
    if options:
        rows.append(("options", f"<details><summary>TOML</summary><pre>{html.escape(options)}</pre></details>"))
    verdict = html.escape(summary.partition("\n")[0])
    body = "".join(f"<tr><th {_CELL}>{label}</th><td {_CELL}>{cell}</td></tr>" for label, cell in rows)
    # The classes keep MathJax from reading text as formulas.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f'<thead><tr><th colspan="2" {_CELL}>{verdict}</th></tr></thead><tbody>{body}</tbody></table>'
    )
