# SPDX-License-Identifier: GPL-2.0
"""Runs the rounds, and reports."""

import argparse
import contextlib
import itertools
import sys
import time
from collections.abc import Iterator, Sequence

from rig import Driver, KernelError, Link, RigError, build

from .chart import svg
from .counters import Witness
from .groups import narrowed
from .options import parse_options
from .profile import profile
from .program import Meter, build_meter
from .results import NO_DRIVER, Results
from .stage import Stage
from .tables import markdown
from .workload import Row, Section


def turn(
    stage: Stage, driver: Driver, sections: Sequence[Section], prepare: str | None, *, first: bool
) -> Iterator[tuple[Link, Witness, Row]]:
    """Loads a driver, and yields each row that it can run, with a link for it.

    The `first` turn of a round also has the rows that need no driver.
    """
    for section in sections:
        rows = [row for row in section.rows if driver in row.drivers or (first and not row.drivers)]
        if not rows:
            continue
        if stage.guest.driver is not driver:
            stage.guest.load(driver)
        with section.topology(stage) as plain_link:
            if prepare:
                stage.guest.script(prepare)
            for setting, neighbours in itertools.groupby(rows, lambda row: row.setting):
                with setting(plain_link) as link:
                    witness = Witness(link)
                    yield from ((link, witness, row) for row in neighbours)


def measure(link: Link, witness: Witness, row: Row, seconds: int, results: Results) -> None:
    """Adds one measurement to the results. A row that fails does not end the run."""
    column = str(link.client.guest.driver) if row.drivers else NO_DRIVER
    if results.has_failed(row, column):
        return
    try:
        measurement = row.workload.measure(link, seconds)
        results.add(row, column, measurement.figures, witness.advance(measurement.payload))
    except KernelError:
        raise
    except RigError as error:
        print(f"{row.name} failed on {column}: {error.report()}", file=sys.stderr)
        results.fail(row, column)
        # What it did send must not be credited to the next row.
        witness.advance(0)


def run_rounds(stage: Stage, sections: Sequence[Section], options: argparse.Namespace) -> Results:
    """Measures every row in every round, and saves the figures after each."""
    drivers: list[Driver] = options.drivers
    results = Results(0, stage.describe())
    start = time.monotonic()
    for number in range(options.rounds):
        # No driver always goes first.
        shift = number % len(drivers)
        order = drivers[shift:] + drivers[:shift]
        # The meter opens RoCE devices even for the rows that do not use them.
        first = next((driver for driver in order if driver is not Driver.SIW), None)
        for driver in order:
            progress = f"round {number + 1} of {options.rounds}: {driver}"
            print(f"{time.monotonic() - start:4.0f} s  {progress}", file=sys.stderr)
            for link, witness, row in turn(
                stage, driver, sections, options.prepare, first=driver is first
            ):
                measure(link, witness, row, options.seconds, results)
        results.rounds += 1
        results.save(options.save)
    return results


def report(results: Results, chosen: set[str], options: argparse.Namespace) -> int:
    """Prints the tables, draws the chart, and returns the exit status."""
    if not (sections := narrowed(chosen & results.figures.keys())):
        raise RigError("none of these rows was measured")
    print(f"\n{markdown(results, sections)}")
    if options.chart:
        options.chart.write_text(svg(results, sections))
    return 1 if chosen & results.failed.keys() else 0


def main() -> int:
    """Returns the exit status."""
    options, chosen = parse_options()
    if options.load:
        return report(Results.load(options.load), chosen, options)

    sections = narrowed(chosen)
    if Driver.OURS in options.drivers or any(name.endswith("-to-ours") for name in chosen):
        build.modules()
    if any(isinstance(row.workload, Meter) for section in sections for row in section.rows):
        build_meter()

    with contextlib.ExitStack() as undo:
        stage = Stage(undo, options.cpus)
        if options.profile:
            for place, driver in enumerate(options.drivers):
                for link, _, row in turn(stage, driver, sections, options.prepare, first=not place):
                    print(profile(link, row, options.seconds), flush=True)
            return 0
        results = run_rounds(stage, sections, options)
    return report(results, chosen, options)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RigError as error:
        sys.exit(error.report())
