# SPDX-License-Identifier: GPL-2.0
"""The trace events of the driver and of the connection manager."""

import pytest

from rig import Guest, Link

from .support import cm
from .support.driver import counting
from .support.programs import rping
from .support.puppet import PSN, puppet
from .support.tracing import MOUNT, parse, select, tracing


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
def test_every_packet_of_a_batch(veth: Link, guest: Guest, ipv6: bool) -> None:
    server, client = veth.server, veth.client
    with (
        puppet(veth, ipv6=ipv6) as qps,
        counting(client) as risen,
        tracing(guest, "rxe_send", "rxe_receive") as events,
    ):
        qps.do("a write 19999", "a poll")
    assert risen["sent_batches"] > 0

    parts = [("FIRST", 1056), *[("MIDDLE", 1040)] * 18, ("LAST", 560)]
    gids = [host.ipv6 if ipv6 else f"::ffff:{host.ipv4}" for host in (client, server)]
    requests = [
        f"{gids[0]} {gids[1]} {qps.b} RC_RDMA_WRITE_{part} {psn} {length} {int(part == 'LAST')}"
        for psn, (part, length) in enumerate(parts, PSN)
    ]
    answers = [f"{gids[1]} {gids[0]} {qps.a} RC_ACKNOWLEDGE {PSN + 19} 20 0"]
    fields = "source destination qpn opcode psn length ack_request"
    for sender, receiver, packets in ((client, server, requests), (server, client, answers)):
        assert select(events, fields, name="rxe_send", device=sender.device) == packets
        assert select(events, fields, name="rxe_receive", device=receiver.device) == packets


@pytest.mark.soak
def test_life_of_a_connection(link: Link, guest: Guest) -> None:
    with tracing(guest, "rdma_rxe:*") as events, puppet(link) as qps:
        qps.do("b receive 64", "a send 16", "a poll", "a write 32 bad_key", "a poll")
        # The responder fails after its NAK has left.
        qps.do("b fail")
    a, b = (
        {"device": link.client.device, "qpn": qps.a},
        {"device": link.server.device, "qpn": qps.b},
    )

    setup = ["RESET INIT modify_qp", "INIT RTR modify_qp", "RTR RTS modify_qp"]
    for end, reason in ((a, "rem_access_err"), (b, "access_violation")):
        changes = select(events, "from to reason", name="rxe_qp_state", **end)
        assert changes == [*setup, f"RTS ERR {reason}"]

    fields = "wr_id opcode status length"
    assert select(events, fields, name="rxe_completion", **a) == [
        "0x10 SEND SUCCESS 16",
        "0x20 RDMA_WRITE REM_ACCESS_ERR 32",
    ]
    assert select(events, fields, name="rxe_completion", **b) == ["0x0 RECV SUCCESS 16"]
    assert select(events, "counter", name="rxe_qp_count", **a) == ["rcvd_nak_access"]
    for name in ("rxe_send", "rxe_receive"):
        assert select(events, "opcode nak", name=name) == [
            "RC_SEND_ONLY none",
            "RC_ACKNOWLEDGE none",
            "RC_RDMA_WRITE_ONLY none",
            "RC_ACKNOWLEDGE access",
        ]


def test_perf(veth: Link, guest: Guest) -> None:
    """perf knows only the formats, so it needs the number of every name in them."""
    guest.run(MOUNT)
    record = "perf record -q -B -N --synth=no -a -o /tmp/perf.data -e rdma_rxe:rxe_drop"
    with puppet(veth, transport="ud") as qps:
        with guest.start(f"{record} -- sh -c 'echo recording; read line'") as perf:
            perf.wait_for_output("recording", 120)
            qps.do("a send 8")
            while not qps.details("b")["drops"]:
                assert perf.status is None
            perf.write(b"\n")
            perf.wait(120)
        events = parse(guest.run("perf script -i /tmp/perf.data", timeout=120).stdout)
    assert select(events, "cause device destination qpn opcode nak") == [
        f"drop_no_receive {veth.server.device} ::ffff:{veth.server.ipv4} {qps.b} UD_SEND_ONLY none"
    ]


@pytest.mark.soak
def test_connection_manager(veth: Link, guest: Guest) -> None:
    server, client = veth.server.device, veth.client.device
    with tracing(guest, "ib_cma:*") as events:
        rping(veth)
        veth.client.run(f"rping -c -a {veth.server.ipv4} -p 9", check=False)

    fields = "message sender_id receiver_id tid"
    sent = select(events, fields, name="icm_send", device=client)
    assert [line.split()[0] for line in sent[:2]] == ["req", "rtu"]
    assert select(events, fields, name="icm_receive", device=server)[:2] == sent[:2]
    refusal = select(events, "reason", name="icm_receive", device=client, message="rej")
    assert refusal == ["invalid service ID"]

    ours = {"device": client, "local_id": sent[0].split()[1]}
    assert select(events, "from to", name="icm_state", **ours)[:3] == [
        "IDLE REQ_SENT",
        "REQ_SENT REP_RCVD",
        "REP_RCVD MRA_REP_SENT",
    ]
    assert select(events, "event result", name="icm_handler", **ours)[0] == "REP_RECEIVED 0"


def test_duplicate_message(veth: Link, guest: Guest) -> None:
    with tracing(guest, "icm_count") as events:
        cm.connect_losing(veth, veth.server, cm.RTU)
    counted = select(events, "message counter", device=veth.client.device)
    assert {"rep cm_rx_duplicates", "rtu cm_tx_retries"} <= {*counted}
