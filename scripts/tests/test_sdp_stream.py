# SPDX-License-Identifier: GPL-2.0
"""ib_sdp.ko under load, over each driver and under each connection manager."""

import contextlib
import re
from collections.abc import Iterator

import pytest

from rig import Cm, Driver, Guest, Link, sdp, topology

from .support.network import netem, netem_statistics
from .support.scale import scaled
from .support.sdp import check_broken, stream

#: The longest frame with a path MTU of 4096.
_FRAME = 4200


@contextlib.contextmanager
def veth_with(guest: Guest, driver: Driver, cm: Cm) -> Iterator[Link]:
    usual = guest.driver
    # So that lockdep does not mix what the manager's locks have met under one driver and the other.
    guest.unload_cm()
    guest.load(driver)
    guest.load_cm(cm)
    try:
        with topology.veth(guest) as link:
            yield link
    finally:
        guest.unload_cm()
        guest.load(usual)


@pytest.mark.parametrize(
    ("over", "cm"),
    [
        (Driver.OURS, Cm.OURS),
        (Driver.OURS, Cm.C),
        (Driver.C, Cm.OURS),
        (Driver.C, Cm.C),
    ],
)
@pytest.mark.soak
def test_both_ways_with_loss_and_signals(bare_guest: Guest, over: Driver, cm: Cm) -> None:
    mebibytes = scaled(24, debug=12, soak=64, fast_soak=1024)
    with (
        veth_with(bare_guest, over, cm) as link,
        sdp.loaded(bare_guest, zcopy_threshold=65536, ack_timeout=13),
        netem(link.server, "loss 1% limit 10000", _FRAME),
        netem(link.client, "loss 1% limit 10000", _FRAME),
    ):
        output = stream(link, mebibytes).wait(300 + 2 * mebibytes).stdout
        lost = [netem_statistics(host) for host in (link.server, link.client)]
    print(output, lost)
    assert re.search("cut short [1-9].*, in place [1-9]", output)
    assert all(0.004 < qdisc["drops"] / qdisc["packets"] < 0.02 for qdisc in lost)


@pytest.mark.soak
def test_unloading_the_driver_under_traffic(bare_guest: Guest) -> None:
    with topology.veth(bare_guest) as link, sdp.loaded(bare_guest, zcopy_threshold=65536):
        traffic = stream(link, 1 << 20)
        bare_guest.run("sleep 0.2; rmmod rdma_rxe")
        check_broken(traffic)
    bare_guest.load(bare_guest.driver)


@pytest.mark.soak
def test_unloading_with_connections_that_have_outlasted_their_sockets(bare_guest: Guest) -> None:
    with topology.veth(bare_guest) as link:
        with sdp.loaded(bare_guest):
            stream(link, 1 << 20)
            bare_guest.run("sleep 0.2")
            # Neither end hears that the other has closed.
            for host in (link.server, link.client):
                host.run(f"tc qdisc add dev {host.netdev} root netem loss 100%")
        assert "RC" not in bare_guest.run("rdma resource show qp").stdout
