# SPDX-License-Identifier: GPL-2.0
"""Atomic operations and ATOMIC_WRITE take effect once, whatever is lost."""

import pytest

from rig import Link

from .support.network import ATOMIC_FRAME, firewall, lossy
from .support.programs import scenario


@pytest.mark.parametrize(
    "name", ["compare_swap", "atomic_write_alignment", "atomic_rights", "atomic_write_order"]
)
def test_rules(link: Link, name: str) -> None:
    scenario(link, name)


@pytest.mark.parametrize(("name", "count"), [("fetch_adds", 10_000), ("atomic_writes", 3000)])
def test_pipelined_under_loss(packet_link: Link, name: str, count: int) -> None:
    with lossy(packet_link, ATOMIC_FRAME) as risen:
        scenario(packet_link, name, count=count)
    assert risen["duplicate_request"] > 0


def test_atomic_write_order_under_loss(packet_link: Link) -> None:
    with lossy(packet_link):
        scenario(packet_link, "atomic_write_order")


@pytest.mark.parametrize("operation", ["fetch_add", "compare_swap", "atomic_write"])
def test_replay_does_not_execute_again(veth: Link, operation: str) -> None:
    with firewall(veth.client) as hooks:
        scenario(veth, f"{operation}_replay", **hooks)
