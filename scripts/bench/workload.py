# SPDX-License-Identifier: GPL-2.0
"""What a row of the bench is made of."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from rig import Driver, Guest, Link


@dataclass(frozen=True)
class Metric:
    """A kind of figure."""

    unit: str
    lower_is_better: bool = False


class Workload(Protocol):
    """Something to run on a link."""

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """What it measures."""

    def measure(self, link: Link, seconds: int) -> list[float]:
        """Runs for about `seconds`, and returns one figure for each metric."""


@dataclass(frozen=True)
class Row:
    """A workload, and the drivers that can run it."""

    name: str
    workload: Workload
    drivers: tuple[Driver, ...] = tuple(Driver)


@dataclass(frozen=True)
class Section:
    """The rows that share a topology."""

    title: str
    topology: Callable[[Guest], AbstractContextManager[Link]]
    rows: tuple[Row, ...]
