# SPDX-License-Identifier: GPL-2.0
"""Builds what guests run."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

from . import kernels, paths
from .errors import RigError


def run_make(output: Path, *arguments: str) -> None:
    """Runs make, one at a time for each output folder."""
    output.mkdir(parents=True, exist_ok=True)
    command = ["make", "--no-print-directory", f"-j{os.process_cpu_count()}"]
    # A FIFO is named after the process ID, which runs in other sandboxes have too.
    command += ["--jobserver-style=pipe", *arguments]
    with (output / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Standard input and output belong to the user's command.
        make = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False)
    if make.returncode:
        raise RigError(f"failed: {' '.join(command)}")


def kbuild(output: Path, *arguments: str) -> None:
    """Runs Kbuild on the project, for the guests' kernel."""
    places = ("-C", str(paths.KERNEL), f"M={paths.PROJECT}", f"MO={output}")
    run_make(output, *places, *kernels.CHOSEN.make_arguments, "TEST_MODULES=y", *arguments)


def modules() -> None:
    """Brings the modules in `paths.MODULES` up to date, unless ``RXE_MODULE`` names one."""
    if not paths.PREBUILT:
        kbuild(paths.MODULES, "modules")


def programs() -> None:
    """Brings the guest tests' programs up to date. Guests have them on their PATH."""
    source = paths.PROJECT / "scripts/tests/programs"
    run_make(paths.PROGRAMS, "-s", "-C", str(source), f"O={paths.PROGRAMS}")
