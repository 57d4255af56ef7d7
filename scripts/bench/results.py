# SPDX-License-Identifier: GPL-2.0
"""The figures of a run, and their tables."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from rig import Driver

from .workload import Metric, Row, Section


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}"


class Results:
    """Every round's figures."""

    def __init__(self, drivers: Sequence[Driver]) -> None:
        self._drivers = drivers
        self._peers = [d for d in drivers if d is not Driver.OURS and Driver.OURS in drivers]
        self._figures: dict[tuple[Row, Driver, Metric], list[float]] = defaultdict(list)
        #: How far our ``rcvd_batches`` counter moved.
        self.batches: Counter[Row] = Counter()
        self.failed: set[tuple[Row, Driver]] = set()

    def add(self, row: Row, driver: Driver, figures: Sequence[float]) -> None:
        """Records one measurement."""
        for metric, figure in zip(row.workload.metrics, figures, strict=True):
            self._figures[row, driver, metric].append(figure)

    def table(self, section: Section) -> str:
        """A section's figures, in Markdown."""
        header = [section.title, "unit", *self._drivers, *(f"vs {peer}" for peer in self._peers)]
        if self.batches:
            header.append("rcvd_batches")
        lines = [header]
        for row in section.rows:
            for metric in row.workload.metrics:
                cells = [row.name, metric.unit]
                cells += [self._summary(row, driver, metric) for driver in self._drivers]
                cells += [self._ratio(row, peer, metric) for peer in self._peers]
                if self.batches:
                    cells.append(str(self.batches[row]))
                lines.append(cells)

        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)

    def _summary(self, row: Row, driver: Driver, metric: Metric) -> str:
        if (row, driver) in self.failed:
            return "FAILED"
        if not (figures := self._figures[row, driver, metric]):
            return ""
        return f"{_number(median(figures))} ({_number(min(figures))}-{_number(max(figures))})"

    def _ratio(self, row: Row, peer: Driver, metric: Metric) -> str:
        pair = (peer, Driver.OURS) if metric.lower_is_better else (Driver.OURS, peer)
        above, below = (self._figures[row, driver, metric] for driver in pair)
        if any((row, driver) in self.failed for driver in pair) or not (above and below):
            return ""
        return f"{median(above) / median(below):.2f}x" if median(below) else ""
