# SPDX-License-Identifier: GPL-2.0
"""The same programs between two guests, with the C driver at the other end."""

import pytest

from rig import Link

from .support.programs import PERFTESTS, perftest, pingpong, rping


@pytest.mark.parametrize("cm", [False, True], ids=["tcp", "rdma_cm"])
@pytest.mark.parametrize("program", PERFTESTS)
def test_perftest(against_c: Link, program: str, cm: bool) -> None:
    perftest(against_c, program, cm=cm)


@pytest.mark.parametrize("transport", ["rc", "uc", "ud"])
def test_pingpong(against_c: Link, transport: str) -> None:
    pingpong(against_c, transport)


def test_rping(against_c: Link) -> None:
    rping(against_c)
    rping(against_c, against_c.server.ipv6)
