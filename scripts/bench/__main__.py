# SPDX-License-Identifier: GPL-2.0
"""Measures this driver, the C driver and siw, in turns in one guest."""

import argparse
import dataclasses
import fnmatch
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from rig import Driver, Guest, KernelError, Link, RigError, build, emulated

from .profile import profile
from .results import Results
from .rows import SECTIONS
from .workload import Row, Section


def positive(text: str) -> int:
    """A whole number above zero."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> tuple[argparse.Namespace, list[Section]]:
    """The options, and the rows that they choose."""
    names = [row.name for section in SECTIONS for row in section.rows]
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=", description=__doc__, epilog=f"Rows: {', '.join(names)}."
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="the rows whose names hold this text (all)")
    add(
        "--driver",
        dest="drivers",
        action="append",
        type=Driver,
        choices=list(Driver),
        help="may be repeated (all three; with --profile, ours)",
    )
    add("--rounds", type=positive, default=5, help="turns for each driver (5)")
    add("--seconds", type=positive, help="of each measurement (1; with --profile, 5)")
    add("--cpus", type=positive, default=2, help="of the guest (2)")
    add("--prepare", metavar="SCRIPT", help="to run in the guest whenever a topology is up")
    add("--profile", action="store_true", help="print each row's busiest functions instead")
    options = parser.parse_intermixed_args()

    drivers = options.drivers or ([Driver.OURS] if options.profile else Driver)
    options.drivers = list(dict.fromkeys(drivers))
    options.seconds = options.seconds or (5 if options.profile else 1)

    chosen = set[str]()
    for text in options.rows or [""]:
        chosen.update(fnmatch.filter(names, f"*{text}*") or parser.error(f"no row has {text!r}"))
    sections = [
        dataclasses.replace(section, rows=rows)
        for section in SECTIONS
        if (rows := tuple(row for row in section.rows if row.name in chosen))
    ]
    return options, sections


def turn(
    guest: Guest, driver: Driver, sections: list[Section], prepare: str | None
) -> Iterator[tuple[Link, Row]]:
    """Loads a driver, and yields each row that it can run, with a link for it."""
    guest.load(driver)
    for section in sections:
        with section.topology(guest) as link:
            if prepare:
                guest.script(prepare)
            yield from ((link, row) for row in section.rows if driver in row.drivers)


def batches_received(link: Link) -> int:
    """How many batches our driver has received whole, at both ends."""
    return sum(host.counters().get("rcvd_batches", 0) for host in {link.server, link.client})


def measure(link: Link, row: Row, driver: Driver, seconds: int, results: Results) -> None:
    """Adds one measurement to the results. A row that fails does not end the run."""
    before = batches_received(link) if driver is Driver.OURS else None
    try:
        results.add(row, driver, row.workload.measure(link, seconds))
    except KernelError:
        raise
    except RigError as error:
        print(f"{row.name} failed on {driver}: {error.report()}", file=sys.stderr)
        results.failed.add((row, driver))
    if before is not None:
        results.batches[row] += batches_received(link) - before


def describe_machine(guest: Guest, cpus: int) -> str:
    """What the figures were measured on."""
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    guest_is = f"Linux {guest.run('uname -r').stdout.strip()} with {cpus} CPUs"
    host_is = f"{len(model)} CPUs of {model[0]}"
    if not emulated():
        return f"{guest_is}, under KVM on {host_is}."
    return (
        f"{guest_is}, EMULATED by QEMU on {host_is}.\n"
        "These figures compare the drivers; they do not say what real hardware does."
    )


def main() -> int:
    """Returns the exit status."""
    options, sections = parse_options()
    drivers: list[Driver] = options.drivers
    if Driver.OURS in drivers:
        build.modules()

    with Guest(None, cpus=options.cpus) as guest:
        if options.profile:
            for driver in drivers:
                for link, row in turn(guest, driver, sections, options.prepare):
                    print(profile(link, row, options.seconds), flush=True)
            return 0

        results = Results(drivers)
        for number in range(options.rounds):
            # No driver always goes first.
            first = number % len(drivers)
            for driver in drivers[first:] + drivers[:first]:
                print(f"round {number + 1} of {options.rounds}: {driver}", file=sys.stderr)
                for link, row in turn(guest, driver, sections, options.prepare):
                    if (row, driver) not in results.failed:
                        measure(link, row, driver, options.seconds, results)
        machine = describe_machine(guest, options.cpus)

    for section in sections:
        print(f"\n{results.table(section)}")
    print(f"\nRounds: {options.rounds}. Each cell is the median (lowest-highest).")
    print(f"A ratio above 1 means that ours is the faster.\n{machine}")
    return 1 if results.failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RigError as error:
        sys.exit(error.report())
