# SPDX-License-Identifier: GPL-2.0
"""SEND, WRITE and READ deliver exact data."""

import pytest

from rig import Link

from .support.driver import parameter
from .support.network import lossy
from .support.programs import scenario

BEFORE_WRAP = 2**24 - 100


@pytest.mark.parametrize("mtu", [256, 512, 1024, 2048, 4096])
def test_sizes(link: Link, mtu: int) -> None:
    scenario(link, "sizes", mtu=mtu, large=256 * mtu + 3)


def test_sizes_over_ipv6(link: Link) -> None:
    scenario(link, "sizes", ipv6=True, mtu=4096)


@pytest.mark.parametrize(
    "name",
    [
        "mixed_stream",
        "many_sges",
        "inline_data",
        "inline_data_without_flag",
        "unsignalled",
        "fence",
    ],
)
@pytest.mark.soak
def test_requests(link: Link, name: str) -> None:
    scenario(link, name)


@pytest.mark.parametrize("name", ["mixed_stream", "fetch_adds", "atomic_writes"])
def test_psn_wrap(link: Link, name: str) -> None:
    scenario(link, name, psn=BEFORE_WRAP, count=200)


@pytest.mark.parametrize("name", ["sizes", "mixed_stream", "fence"])
def test_under_loss(packet_link: Link, name: str) -> None:
    with lossy(packet_link):
        scenario(packet_link, name, psn=BEFORE_WRAP, large=200_003)


def test_one_device_bypasses_the_packet_path(single: Link) -> None:
    with parameter(single.server.guest, "loopback_loss", 1_000_000):
        scenario(single, "writes")
