# SPDX-License-Identifier: GPL-2.0
"""The UC and UD transports."""

import pytest

from rig import Link

from .support.programs import scenario


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("transport", ["uc", "ud"])
def test_delivery(link: Link, transport: str, ipv6: bool) -> None:
    scenario(link, transport, ipv6=ipv6, mtu=4096)


@pytest.mark.parametrize("name", ["uc_drops", "ud_receive_too_short"])
def test_message_without_a_place(link: Link, name: str) -> None:
    scenario(link, name)
