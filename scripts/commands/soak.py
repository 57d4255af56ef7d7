# SPDX-License-Identifier: GPL-2.0
"""Runs the stress tests at full size, in rounds. Whatever follows -- goes to pytest."""

import argparse
import itertools
import os
import random
import sys
import time

from checks import suites
from checks.tally import FOLDER, Tally
from rig import kernels


def main() -> int:
    """Returns the exit status."""
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="when to start no more (60)")
    parser.add_argument("--seed", type=int, help="that of the first round (a random one)")
    parser.add_argument("pytest", nargs="*", help=argparse.SUPPRESS)
    options = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)

    pytest_options = ["--verbose", "--tb=short", "--durations=30", *options.pytest]
    tally, start = Tally(), time.time()
    end = start + 60 * options.minutes
    for seed in itertools.count(random.getrandbits(30) if options.seed is None else options.seed):
        print(f"== a round with --seed {seed}", flush=True)
        os.environ.update(RXE_SOAK_UNTIL=str(end), RXE_SEED=str(seed))
        suites.stress(tally, pytest_options, kernels.CHOSEN)
        if tally.failures or time.time() > end:
            break
        # The first round is small, so that a plain fault shows early.
        os.environ["RXE_FULL_SIZE"] = "1"

    print(f"== the soak took {(time.time() - start) / 60:.0f} minutes")
    return tally.conclude()


if __name__ == "__main__":
    sys.exit(main())
