# SPDX-License-Identifier: GPL-2.0
"""How much a test does, and the seed of its random choices. ``make soak`` sets the variables."""

import os

from rig import kernels

SOAKING = bool(os.environ.get("RXE_SOAK"))
SEED = int(os.environ.get("RXE_SEED", "1"))


def scaled[T](fast: T, *, debug: T, soak: T) -> T:
    """The count for this run: ``make test`` on either kernel, or ``make soak``."""
    if SOAKING:
        return soak
    return debug if kernels.CHOSEN is kernels.DEBUG else fast
