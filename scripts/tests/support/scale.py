# SPDX-License-Identifier: GPL-2.0
"""How much a test does, and the seed of its random choices. ``make soak`` sets the variables."""

import os

import pytest

from rig import kernels

#: When the soak ends, in seconds since the epoch, or 0 if this is none.
SOAK_UNTIL = float(os.environ.get("RXE_SOAK_UNTIL", "0"))
FULL_SIZE = bool(os.environ.get("RXE_FULL_SIZE"))
SEED = int(os.environ.get("RXE_SEED", "1"))


def scaled[T](fast: T, *, debug: T, soak: T, fast_soak: T | None = None) -> T:
    """The count for this run: ``make test`` or ``make soak``, on either kernel."""
    is_debug = kernels.CHOSEN is kernels.DEBUG
    if FULL_SIZE:
        return soak if is_debug or fast_soak is None else fast_soak
    return debug if is_debug else fast


_ALL = ["veth", "single", "looped"]
#: Like the `link` fixture by itself, but the debug stage has no time for the third path.
both_paths = pytest.mark.parametrize("link", scaled(_ALL, debug=_ALL[:2], soak=_ALL), indirect=True)
