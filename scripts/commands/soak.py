# SPDX-License-Identifier: GPL-2.0
"""Runs the stress tests at full size, in rounds. Whatever follows -- goes to pytest."""

import argparse
import os
import random
import subprocess
import sys
import time


def main() -> int:
    """Returns the exit status."""
    parser = argparse.ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="when to start no more (60)")
    parser.add_argument("--seed", type=int, help="that of the first round (a random one)")
    parser.add_argument("pytest", nargs="*", help=argparse.SUPPRESS)
    options = parser.parse_args()
    first = random.randrange(1 << 30) if options.seed is None else options.seed

    start = time.time()
    end = start + 60 * options.minutes
    seed, status = first, 0
    while not status and (seed == first or time.time() < end):
        print(f"== round {seed - first + 1}, seed {seed}", flush=True)
        stages = ["guests"] if options.pytest else ["kunit", "guests"]
        command = ["python3", "-m", "checks", *stages, "--", "-v"]
        command += ["-m", "debug or debug_only or soak", *options.pytest]
        variables = {"RXE_SOAK_UNTIL": str(end), "RXE_SEED": str(seed)}
        status = subprocess.run(command, env=os.environ | variables, check=False).returncode
        seed += 1

    outcome = f"FAILED with --seed {seed - 1}" if status else "clean"
    print(f"soak: {outcome} after {(time.time() - start) / 60:.0f} minutes")
    return status


if __name__ == "__main__":
    sys.exit(main())
