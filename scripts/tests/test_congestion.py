# SPDX-License-Identifier: GPL-2.0
"""The sender heeds marks, mends a lost tail early, and does not overrun a slow receiver."""

from collections.abc import Iterator

import pytest

from rig import Driver, Guest, Host, Link

from .support.bottleneck import Port, Switch, bottleneck, bridged, red
from .support.driver import counting
from .support.network import DATA_FRAME, firewall, netem
from .support.programs import scenario

either_operation = pytest.mark.parametrize("operation", ["write", "read"])

MTU, SIZE, COUNT = 1024, 65536, 24
#: The data packets of `COUNT` transfers, if none is sent twice.
NEEDED = COUNT * SIZE // MTU

# Opcodes.
WRITE_LAST, READ_RESPONSE_LAST, READ_RESPONSE_ONLY, ACKNOWLEDGE = 8, 15, 16, 17


@pytest.fixture
def switch(guest: Guest) -> Iterator[Switch]:
    with bridged(guest) as made:
        yield made


def source_and_sink(link: Link, operation: str) -> tuple[Host, Host]:
    return (link.server, link.client) if operation == "read" else (link.client, link.server)


def bulk(link: Link, operation: str, *, ipv6: bool = False) -> None:
    scenario(link, "bulk", ipv6=ipv6, operation=operation, mtu=MTU, size=SIZE, count=COUNT)


def bulk_between_guests(link: Link, operation: str, count: int, options: str = "") -> None:
    def command(host: Host) -> str:
        return (
            f"ib_{operation}_bw -d {host.device} --CPU-freq --gid-index {host.gid_index()}"
            f" --mtu {MTU} --size {SIZE} --iters {count} {options}"
        )

    link.run_both(command(link.server), f"{command(link.client)} {link.server.ipv4}", port=18515)


def operation_with_data_from(link: Link, driver: Driver) -> str:
    return "write" if link.client.guest.driver is driver else "read"


@either_operation
@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
def test_marks_take_the_place_of_drops(switch: Switch, operation: str, ipv6: bool) -> None:
    source, sink = source_and_sink(switch.link, operation)
    with bottleneck(switch.port_to(sink), red(ecn=False)) as dropping:
        bulk(switch.link, operation, ipv6=ipv6)
    with (
        bottleneck(switch.port_to(sink), red(ecn=True)) as marking,
        counting(source) as at_source,
        counting(sink) as at_sink,
    ):
        bulk(switch.link, operation, ipv6=ipv6)
    assert marking["marked"] >= at_sink["sent_cnps"] == at_source["rcvd_cnps"] > 0
    assert marking["drops"] < dropping["drops"] / 10
    # A sender that took no notice would keep the queue long, and have nearly all marked.
    assert marking["marked"] < NEEDED / 2


def test_c_driver_ignores_marks(against_c: Link) -> None:
    operation = operation_with_data_from(against_c, Driver.OURS)
    ours, _ = source_and_sink(against_c, operation)
    with bottleneck(Port(ours, ours.netdev), red(ecn=True)) as queue, counting(ours) as risen:
        bulk_between_guests(against_c, operation, 8)
    assert queue["marked"] > 0
    assert risen["rcvd_cnps"] == 0


def test_c_driver_ignores_notices(against_c: Link) -> None:
    operation = operation_with_data_from(against_c, Driver.C)
    theirs, ours = source_and_sink(against_c, operation)
    with bottleneck(Port(theirs, theirs.netdev), red(ecn=True)), counting(ours) as risen:
        # The C driver's packets can be marked only if the traffic class says so.
        bulk_between_guests(against_c, operation, 8, "--tclass 2")
    assert risen["sent_cnps"] > 0


@pytest.mark.parametrize(
    ("operation", "lost"),
    [("write", "data"), ("write", "acknowledgement"), ("read", "data")],
)
def test_lost_tail_needs_no_timeout(veth: Link, operation: str, lost: str) -> None:
    source, sink = source_and_sink(veth, operation)
    tails = f"{WRITE_LAST}, {READ_RESPONSE_LAST}, {READ_RESPONSE_ONLY}"
    loser, opcodes = (sink, tails) if lost == "data" else (source, ACKNOWLEDGE)
    with (
        netem(source, "limit 1000", split_at=DATA_FRAME),
        firewall(loser, f"@ih,0,8 {{ {opcodes} }} drop") as hooks,
        counting(veth.client) as risen,
    ):
        # This timeout is 17 seconds.
        scenario(veth, "lost_tail", ipv6=False, operation=operation, mtu=MTU, timeout=22, **hooks)
    assert risen["early_retries"] > 0
    assert risen["completer_retry_err"] == 0


@either_operation
@pytest.mark.parametrize("room", [32, 128])
def test_slow_receiver_is_not_overrun(switch: Switch, operation: str, room: int) -> None:
    source, sink = source_and_sink(switch.link, operation)
    with (
        bottleneck(switch.port_to(sink), f"pfifo limit {room}") as queue,
        counting(source) as risen,
    ):
        bulk(switch.link, operation)
    assert queue["drops"] > 0
    assert NEEDED <= risen["sent_pkts"] < 2 * NEEDED


def test_c_receiver_is_not_overrun(against_c: Link) -> None:
    operation = operation_with_data_from(against_c, Driver.OURS)
    ours, _ = source_and_sink(against_c, operation)
    with counting(ours) as risen:
        bulk_between_guests(against_c, operation, 8 * COUNT)
    assert 8 * NEEDED <= risen["sent_pkts"] < 1.5 * 8 * NEEDED
