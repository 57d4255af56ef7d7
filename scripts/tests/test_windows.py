# SPDX-License-Identifier: GPL-2.0
"""Memory windows."""

import pytest

from rig import Link

from .support.programs import scenario


@pytest.mark.parametrize("window_type", [1, 2])
@pytest.mark.parametrize("name", ["window_access", "window_bounds"])
@pytest.mark.soak
def test_window(link: Link, name: str, window_type: int) -> None:
    scenario(link, name, type=window_type)


@pytest.mark.parametrize("name", ["window_zero_based", "window_invalidation"])
def test_type_2_window(link: Link, name: str) -> None:
    scenario(link, name)
