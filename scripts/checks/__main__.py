# SPDX-License-Identifier: GPL-2.0
"""Runs the linters and the tests. Whatever follows -- goes to pytest."""

import argparse
import io
import sys
import time
from collections.abc import Callable

from rig import RigError, kernels

from . import fuzz, lint, ports, suites
from .tally import FOLDER, Tally


def main() -> int:
    """Returns the exit status."""
    words = [*sys.argv[1:], "--"]
    split = words.index("--")
    options = words[split + 1 : -1]
    stages: dict[str, Callable[[Tally], None]] = {
        "lint-scripts": lint.scripts,
        "lint-rust": lint.rust,
        "gates": suites.gates,
        "host": suites.host,
        "fuzz": fuzz.briefly,
        "kunit": suites.kunit,
        "guests": lambda tally: suites.guests(tally, options),
        "debug": lambda tally: suites.debug(tally, options),
        "stock": lambda tally: suites.guests(tally, ["stock", *options], kernels.STOCK),
    }
    usual = list(stages)
    # Each of these needs a set-up of its own, which make test-<stage> asks for.
    stages |= {
        "install": lambda tally: suites.guests(tally, ["machine", *options], kernels.STOCK),
        "newest-rustc": ports.newest_rustc,
        "arm64": ports.arm64,
    }
    parser = argparse.ArgumentParser(prog="make test ARGS=", description=__doc__)
    parser.add_argument("stages", nargs="*", choices=stages, help=f"({' '.join(usual)})")
    chosen = parser.parse_args(words[:split]).stages or usual

    # Our lines and our children's must stay in order in a log.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    FOLDER.mkdir(parents=True, exist_ok=True)

    tally = Tally()
    for name in chosen:
        print(f"== {name}")
        start = time.monotonic()
        try:
            stages[name](tally)
        except RigError as error:
            print(error.report())
            tally.record(f"{name}: {str(error).splitlines()[0]}", False)
        print(f"== {name} took {time.monotonic() - start:.0f} s\n")

    return tally.conclude()


if __name__ == "__main__":
    sys.exit(main())
