# SPDX-License-Identifier: GPL-2.0
"""The command line."""

import argparse
from pathlib import Path

from rig import Driver, paths

from .groups import GROUPS, matching, names_in


def positive(text: str) -> int:
    """A whole number above zero."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def shared_file(text: str) -> Path:
    """A file in one of the folders that the Debian root shares with the host."""
    file = Path(text).resolve()
    if not any(map(file.is_relative_to, (paths.PROJECT, paths.OUT, Path("/tmp")))):
        raise argparse.ArgumentTypeError(f"{text} is not in the checkout, RXE_OUT or /tmp")
    if file.is_dir() or not file.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a file in a folder that exists")
    return file


def parse_options() -> tuple[argparse.Namespace, set[str]]:
    """The options, and the names of the rows that they choose."""
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=",
        description="Measures this driver, the C driver and siw, in turns in one guest.",
        epilog=" ".join(f"In {name}: {', '.join(names_in(g))}." for name, g in GROUPS.items()),
    )
    add = parser.add_argument
    add(
        "rows",
        nargs="*",
        metavar="ROW",
        help=f"a group ({', '.join(GROUPS)} or all), or text that rows' names hold (targets)",
    )
    add(
        "--driver",
        dest="drivers",
        action="append",
        type=Driver,
        choices=Driver.available(),
        help="may be repeated (all that the kernel has; with --profile, ours)",
    )
    add("--rounds", type=positive, default=5, help="turns for each driver (5)")
    add("--seconds", type=positive, help="of each measurement (1; with --profile, 5)")
    add("--cpus", type=positive, default=2, help="of the guest (2)")
    add("--prepare", metavar="SCRIPT", help="to run in the guest whenever a topology is up")
    add("--chart", type=shared_file, metavar="FILE.svg", help="draw the ratios")
    add(
        "--save",
        type=shared_file,
        default=paths.OUT / "bench.json",
        metavar="FILE",
        help="where to keep the figures (bench.json in RXE_OUT)",
    )
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--profile", action="store_true", help="print each row's busiest functions instead")
    instead("--load", type=shared_file, metavar="FILE", help="report saved figures instead")
    options = parser.parse_intermixed_args()

    drivers = options.drivers or ([Driver.OURS] if options.profile else Driver.available())
    options.drivers = list(dict.fromkeys(drivers))
    options.seconds = options.seconds or (5 if options.profile else 1)

    chosen = set[str]()
    for text in options.rows or ["all" if options.load else "targets"]:
        chosen.update(matching(text) or parser.error(f"no row has {text!r}"))
    return options, chosen
