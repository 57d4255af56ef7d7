# SPDX-License-Identifier: GPL-2.0
"""What a row of the bench is made of."""

import contextlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from rig import Driver, Link

from .stage import Stage

#: siw has neither a path MTU nor atomics, and few of the other features.
ROCE = (Driver.OURS, Driver.C)


@dataclass(frozen=True)
class Metric:
    """A kind of figure."""

    unit: str
    lower_is_better: bool = False


BANDWIDTH = Metric("MiB/s")
RATE = Metric("thousand/s")


@dataclass(frozen=True)
class Measurement:
    """One figure for each metric, and the bytes that are known to have gone from end to end."""

    figures: Sequence[float]
    payload: int


class Workload(Protocol):
    """Something to run on a link."""

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """What it measures."""

    def measure(self, link: Link, seconds: int) -> Measurement:
        """Runs for a time in proportion to `seconds`."""


@dataclass(frozen=True)
class Target:
    """The least that our figure may be, as a ratio to another driver's or to another row's.

    With nothing to be `against`, it is the least that any round's figure may be.
    """

    least: float
    against: Driver | str | None
    #: The metric that it holds for, if not for all.
    only: Metric | None = None
    #: The driver under the other row, if it is against one.
    over: Driver = Driver.OURS


NO_SLOWER = (Target(1, Driver.C),)


@dataclass(frozen=True)
class Row:
    """A workload, and the drivers that can run it. With none, it runs once a round."""

    name: str
    workload: Workload
    targets: tuple[Target, ...] = ()
    drivers: tuple[Driver, ...] = ROCE
    #: Changes the link, once for neighbouring rows that have the same setting.
    setting: Callable[[Link], AbstractContextManager[Link]] = contextlib.nullcontext


@dataclass(frozen=True)
class Section:
    """The rows that share a topology and a table."""

    title: str
    topology: Callable[[Stage], AbstractContextManager[Link]]
    rows: tuple[Row, ...]
