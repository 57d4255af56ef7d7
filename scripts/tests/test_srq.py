# SPDX-License-Identifier: GPL-2.0
"""Shared receive queues."""

import pytest

from rig import Link

from .support.programs import scenario


@pytest.mark.parametrize("name", ["srq_resize", "srq_resize_in_steps", "srq_limit", "srq_last_wqe"])
def test_srq(link: Link, name: str) -> None:
    scenario(link, name)
