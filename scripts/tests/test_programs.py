# SPDX-License-Identifier: GPL-2.0
"""Unmodified perftest and rdma-core programs, within one guest."""

import pytest

from rig import Link

from .support.programs import PERFTESTS, cm_example, perftest, pingpong, rping, rstream

pytestmark = pytest.mark.parametrize("link", ["veth", "single"], indirect=True)
either_connection = pytest.mark.parametrize("cm", [False, True], ids=["tcp", "rdma_cm"])


@either_connection
@pytest.mark.parametrize("program", PERFTESTS)
def test_perftest(link: Link, program: str, cm: bool) -> None:
    perftest(link, program, cm=cm)


@either_connection
def test_perftest_over_ipv6(link: Link, cm: bool) -> None:
    perftest(link, "ib_write_bw", cm=cm, ipv6=True)


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("transport", ["rc", "ud"])
def test_pingpong(link: Link, transport: str, ipv6: bool) -> None:
    pingpong(link, transport, ipv6=ipv6)


def test_rping(link: Link) -> None:
    rping(link)
    rping(link, link.server.ipv6)


@pytest.mark.parametrize("program", ["ucmatose", "udaddy"])
def test_cm_example(link: Link, program: str) -> None:
    cm_example(link, program)


def test_rstream(link: Link) -> None:
    rstream(link)
