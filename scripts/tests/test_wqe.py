# SPDX-License-Identifier: GPL-2.0
"""Work requests at and beyond the limits."""

import pytest

from rig import Link

from .support.programs import scenario


@pytest.mark.parametrize("length", [2049, 100_000, 2**32 - 1])
def test_length_beyond_the_sges(link: Link, length: int) -> None:
    scenario(link, "wqe_length_mismatch", length=length)


def test_send_queue_fills_up(link: Link) -> None:
    scenario(link, "send_queue_fills_up")


def test_inline_limit_is_probed_quietly(single: Link) -> None:
    single.server.guest.kernel_log()
    scenario(single, "inline_limit")
    assert "rxe" not in single.server.guest.kernel_log()
