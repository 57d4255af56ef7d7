# SPDX-License-Identifier: GPL-2.0
"""The figures of a run, and how they stand against the targets."""

import dataclasses
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Self

from rig import Driver, RigError

from .workload import Metric, Row, Target

#: The column of the rows that need no driver.
NO_DRIVER = "no RDMA"


@dataclass
class Results:
    """Every round's figures. A column is a driver's name, or `NO_DRIVER`."""

    rounds: int
    machine: str
    #: By row, column and unit.
    figures: dict[str, dict[str, dict[str, list[float]]]] = field(default_factory=dict)
    #: How far our ``rcvd_batches`` counter moved, by row.
    batches: dict[str, int] = field(default_factory=dict)
    #: The columns that failed, by row.
    failed: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def load(cls, file: Path) -> Self:
        """Reads what `save` wrote."""
        try:
            return cls(**json.loads(file.read_text()))
        except (OSError, TypeError, ValueError) as error:
            raise RigError(f"{file} holds no results: {error}") from error

    def save(self, file: Path) -> None:
        """Writes JSON."""
        file.write_text(json.dumps(dataclasses.asdict(self), indent=1) + "\n")

    def add(self, row: Row, column: str, figures: Sequence[float], batches: int) -> None:
        """Records one measurement."""
        units = self.figures.setdefault(row.name, {}).setdefault(column, {})
        for metric, figure in zip(row.workload.metrics, figures, strict=True):
            units.setdefault(metric.unit, []).append(figure)
        if column == Driver.OURS:
            self.batches[row.name] = self.batches.get(row.name, 0) + batches

    def fail(self, row: Row, column: str) -> None:
        """Records a failure, which voids the earlier rounds too."""
        self.figures.setdefault(row.name, {}).pop(column, None)
        self.failed.setdefault(row.name, []).append(column)

    def has_failed(self, row: Row, column: str) -> bool:
        """Whether a measurement failed."""
        return column in self.failed.get(row.name, [])

    def series(self, name: str, column: str, metric: Metric) -> list[float]:
        """Each round's figure, if the row of that name was measured."""
        return self.figures.get(name, {}).get(column, {}).get(metric.unit, [])

    def ratio(
        self, row: Row, metric: Metric, against: Driver | str, over: Driver = Driver.OURS
    ) -> float | None:
        """How many times better our median is than another driver's, or than one in a row."""
        ours = self.series(row.name, Driver.OURS, metric)
        if isinstance(against, Driver):
            theirs = self.series(row.name, against, metric)
        else:
            theirs = self.series(against, over, metric)
        if not (ours and theirs):
            return None
        above, below = map(median, (theirs, ours) if metric.lower_is_better else (ours, theirs))
        if below <= 0:
            return math.inf if above > 0 else None
        return above / below

    def verdicts(self, row: Row, metric: Metric) -> dict[Target, bool | None]:
        """Whether each of a metric's targets is met, or None if it lacks a figure."""

        def is_met(target: Target) -> bool | None:
            if self.has_failed(row, Driver.OURS):
                return False
            if target.against:
                reached = self.ratio(row, metric, target.against, target.over)
            else:
                reached = min(self.series(row.name, Driver.OURS, metric), default=None)
            return None if reached is None else reached >= target.least

        return {target: is_met(target) for target in row.targets if target.only in (None, metric)}
