# SPDX-License-Identifier: GPL-2.0
"""Peers that are not ready, stalled or gone, and links that are too narrow."""

import pytest

from rig import Link

from .support.driver import counting
from .support.network import DATA_FRAME, firewall, netem
from .support.programs import scenario


def test_rnr_waits_for_a_receive(link: Link) -> None:
    with counting(link.client) as risen:
        scenario(link, "rnr_wait")
    assert risen["rcvd_rnr_err"] > 0


def test_late_receive_costs_no_rnr_nak(link: Link) -> None:
    scenario(link, "late_receive")


@pytest.mark.parametrize(("retries", "timer"), [(0, 14), (3, 14), (1, 0)])
def test_rnr_retries_run_out(link: Link, retries: int, timer: int) -> None:
    with counting(link.client) as risen:
        scenario(link, "rnr_exceeded", rnr_retry=retries, rnr_timer=timer)
    assert risen["rcvd_rnr_err"] == retries + 1
    assert risen["retry_rnr_exceeded_err"] == 1


def test_black_hole_is_reported(veth: Link) -> None:
    with firewall(veth.server) as hooks, counting(veth.client) as risen:
        scenario(veth, "black_hole", **hooks)
    assert risen["retry_exceeded_err"] == 1


def test_three_silent_seconds_are_survived(veth: Link) -> None:
    with firewall(veth.server) as hooks:
        scenario(veth, "outage", pause_ms=3000, **hooks)


@pytest.mark.parametrize("split_at", [None, DATA_FRAME], ids=["batches", "packets"])
def test_narrow_qdisc(veth: Link, split_at: int | None) -> None:
    with netem(veth.client, "rate 50mbit limit 8", split_at):
        scenario(veth, "writes", qps=4, count=2, size=2**20)
