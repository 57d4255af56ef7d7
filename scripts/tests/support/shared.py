# SPDX-License-Identifier: GPL-2.0
"""Guests that outlive a test."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence

import pytest

from rig import Driver, Guest, Link, RigError

#: Set on a test after which its guests cannot be trusted.
spoiled = pytest.StashKey[bool]()

# Warnings that a slow machine or the tests' own set-up cause with any driver.
_UNRELATED = re.compile(
    r"hrtimer: interrupt took|clocksource|sched: |hogged CPU|sch_tbf: burst|taints kernel"
    r"|tbf_change: \d+ callbacks suppressed|speed is unknown"
)


#: The bytes of stack that threads have used, and their names, as the debug kernel reports them.
stack_marks: list[tuple[int, str]] = []

# KASAN doubles the stack, but what a thread uses must fit that of other kernels.
_DEBUG_STACK, _USUAL_STACK = 32 << 10, 16 << 10


def check_log(guest: Guest, expected: tuple[str, ...] = ()) -> None:
    """Fails if the kernel has logged a warning or worse, or a deep stack, since the last look."""
    log = guest.run(["dmesg", "--read-clear", "--decode"]).stdout
    for thread, left in re.findall(r"(\S+) \(\d+\) used greatest stack depth: (\d+)", log):
        stack_marks.append((_DEBUG_STACK - int(left), thread))
        assert _DEBUG_STACK - int(left) < _USUAL_STACK, thread
    lines = re.findall(r"^\w+ *:(?:emerg|alert|crit|err|warn) *:.*", log, re.MULTILINE)
    lines = [line for line in lines if not any(text in line for text in expected)]
    if guest.driver is Driver.C:
        # It logs an error whenever a verb fails.
        lines = [line for line in lines if "rxe" not in line]
    assert not [line for line in lines if not _UNRELATED.search(line)]


class Bed:
    """Guests, and the links in them."""

    def __init__(self) -> None:
        self.guests: Sequence[Guest] = ()
        self.links: dict[str, Link] = {}
        self._machines = contextlib.ExitStack()
        self._networks = contextlib.ExitStack()

    def boot[T](self, guests: contextlib.AbstractContextManager[T]) -> T:
        """Keeps one or more guests running."""
        return self._machines.enter_context(guests)

    def connect(self, name: str, link: contextlib.AbstractContextManager[Link]) -> None:
        """Keeps a link up."""
        self.links[name] = self._networks.enter_context(link)

    def dismantle(self) -> None:
        """Deletes links and namespaces and unloads the driver, which must leave a clean log."""
        with self._machines:
            self._networks.close()
            for guest in self.guests:
                guest.unload()
                guest.unload_cm()
                check_log(guest)

    def abandon(self) -> None:
        """Switches the guests off as they are."""
        with contextlib.suppress(RigError):
            self._machines.close()


class SharedBed:
    """A bed that `make` sets up on first use, and again after a test has spoiled it."""

    def __init__(self, make: Callable[[Bed], None]) -> None:
        self._make = make
        self._bed: Bed | None = None

    def lend(self, request: pytest.FixtureRequest) -> Iterator[Bed]:
        """The body of a fixture that gives the bed to one test."""
        bed, self._bed = self._bed or Bed(), None
        try:
            if not bed.guests:
                self._make(bed)
            for guest in bed.guests:
                guest.verify_driver()
                guest.verify_cm()
            yield bed
            if not request.node.stash.get(spoiled, False):
                for guest in bed.guests:
                    guest.kill_all()
                    check_log(guest)
                self._bed = bed
        finally:
            if not self._bed:
                bed.abandon()

    def close(self) -> None:
        """Dismantles the bed after the last test."""
        if self._bed:
            self._bed.dismantle()
