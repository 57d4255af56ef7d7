# SPDX-License-Identifier: GPL-2.0
"""What happens to a failing request, and to those around it."""

import pytest

from rig import Link

from .support.network import netem
from .support.programs import scenario

either_key = pytest.mark.parametrize("name", ["bad_rkey", "bad_lkey"])


@either_key
@pytest.mark.parametrize("good", [0, 4])
def test_bad_key(link: Link, name: str, good: int) -> None:
    scenario(link, name, good=good)


@either_key
def test_bad_key_while_the_retry_timer_fires(veth: Link, name: str) -> None:
    """Acknowledgements take longer than the timeout of 67 ms."""
    with netem(veth.server, "delay 150ms"):
        scenario(veth, name, good=4)


def test_error_state_while_the_retry_timer_fires(link: Link) -> None:
    scenario(link, "flush_while_retrying")


def test_late_receives(single: Link) -> None:
    scenario(single, "late_receives")


def test_receive_too_short(link: Link) -> None:
    scenario(link, "receive_too_short")
