# SPDX-License-Identifier: GPL-2.0
"""A bar chart of the ratios, in SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from rig import Driver, RigError

from .results import Results
from .workload import Section

_PEERS = {Driver.C: ("the C driver", "#2f6fb0"), Driver.SIW: ("siw", "#e0922f")}
_WIDTH, _MARGIN = 860, 16
#: Where the axis starts and ends.
_LEFT, _RIGHT = 290, 790
_BAR, _GAP, _LINE = 13, 6, 18


@dataclass(frozen=True)
class _Bar:
    peer: Driver
    ratio: float
    target: float | None


def _bars(results: Results, section: Section) -> Iterator[tuple[str, list[_Bar]]]:
    for row in section.rows:
        for metric in row.workload.metrics:
            targets = {target.against: target.least for target in results.verdicts(row, metric)}
            bars = [
                _Bar(peer, ratio, targets.get(peer))
                for peer in _PEERS
                if (ratio := results.ratio(row, metric, peer)) and 0 < ratio < math.inf
            ]
            detail = f", {metric.unit.split(', ')[-1]}" if len(row.workload.metrics) > 1 else ""
            if bars:
                yield row.name + detail, bars


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _legend(y: int) -> Iterator[str]:
    x = _LEFT
    for name, colour in _PEERS.values():
        yield _box(x, y - 10, 11, 11, colour) + _text(x + 16, y, f"against {name}")
        x += 160
    yield _box(x, y - 11, 2, _BAR, "#111") + _text(x + 8, y, "target")


def svg(results: Results, sections: Sequence[Section]) -> str:
    """Bars that start at 1x on a logarithmic axis, so that a worse figure points left."""
    groups = {s.title: lines for s in sections if (lines := list(_bars(results, s)))}
    every = [bar for lines in groups.values() for _, bars in lines for bar in bars]
    if not every:
        raise RigError("a chart needs figures of ours and of another driver")
    powers = [math.log2(value) for bar in every for value in (bar.ratio, bar.target or 1, 1, 2)]
    low, high = math.floor(min(powers)), math.ceil(max(powers))

    def place(ratio: float) -> float:
        return _LEFT + (math.log2(ratio) - low) / (high - low) * (_RIGHT - _LEFT)

    title = f"How many times better this driver does (rounds: {results.rounds})"
    shapes = [_text(_MARGIN, 26, title, 'font-size="16" font-weight="bold"'), *_legend(50)]
    top = y = 64
    for heading, lines in groups.items():
        shapes.append(_text(_MARGIN, y + _LINE, heading, 'font-weight="bold"'))
        y += _LINE + _GAP
        for label, bars in lines:
            shapes.append(
                _text(_LEFT - 8, y + len(bars) * _BAR / 2 + 4, label, 'text-anchor="end"')
            )
            for bar in bars:
                start, end = sorted((place(1), place(bar.ratio)))
                shapes.append(_box(start, y, end - start, _BAR - 1, _PEERS[bar.peer][1]))
                if bar.target:
                    shapes.append(_box(place(bar.target) - 1, y - 1, 2, _BAR + 1, "#111"))
                after = max(end, place(bar.target or 1)) + 5
                shapes.append(_text(after, y + 10, f"{bar.ratio:.3g}x", 'font-size="11"'))
                y += _BAR
            y += _GAP

    grid = []
    for ratio in (2.0**power for power in range(low, high + 1)):
        grid.append(_box(place(ratio) - 0.5, top, 1, y - top, "#777" if ratio == 1 else "#ddd"))
        label = f"{ratio:g}x" if ratio >= 1 else f"1/{1 / ratio:g}"
        grid.append(_text(place(ratio), y + 14, label, 'text-anchor="middle"'))
    y += _LINE + _GAP
    for line in results.machine.splitlines():
        y += _LINE
        shapes.append(_text(_MARGIN, y, line, 'fill="#555"'))

    height = y + _MARGIN
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}"'
        f' viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#111">'
    )
    return "\n".join([opening, _box(0, 0, _WIDTH, height, "#fff"), *grid, *shapes, "</svg>\n"])
