# SPDX-License-Identifier: GPL-2.0
"""Where things are. Guests see `PROJECT`, `KERNEL` and `OUT` at the same paths."""

import os
from pathlib import Path

from .kernels import CHOSEN, FAST

PROJECT = Path(__file__).resolve().parents[2]

CACHE = Path(os.environ["RXE_CACHE"])
KERNEL = CACHE / f"kernel-{CHOSEN.name}"
DISK = CACHE / "root.img"

OUT = Path(os.environ["RXE_OUT"])
#: Kbuild's output for the guests' kernel.
MODULES = OUT / ("modules" if CHOSEN is FAST else f"modules-{CHOSEN.name}")
#: The guest tests' C programs.
PROGRAMS = OUT / "programs"

#: Whether the user has named a module to use in place of a fresh build.
PREBUILT = bool(os.environ.get("RXE_MODULE"))
MODULE = Path(os.environ["RXE_MODULE"]) if PREBUILT else MODULES / "rdma_rxe.ko"
