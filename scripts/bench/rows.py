# SPDX-License-Identifier: GPL-2.0
"""What the bench measures."""

from rig import Driver, topology

from .perftest import BANDWIDTH, MESSAGE_RATE, P99, TYPICAL, Perftest
from .workload import Row, Section

#: siw has neither a path MTU nor atomics.
ROCE = (Driver.OURS, Driver.C)


def _bulk(verb: str, mtu: int = 4096) -> Perftest:
    return Perftest(f"ib_{verb}_bw -s 65536 -m {mtu}", (BANDWIDTH,))


def _latency(command: str) -> Perftest:
    return Perftest(command, (TYPICAL, P99))


SECTIONS = (
    Section(
        "Two devices, over veth",
        topology.veth,
        (
            Row("write-64k-mtu4096", _bulk("write")),
            Row("send-64k-mtu4096", _bulk("send")),
            Row("read-64k-mtu4096", _bulk("read")),
            Row("write-64k-mtu1024", _bulk("write", 1024), ROCE),
            Row("send-64k-mtu1024", _bulk("send", 1024), ROCE),
            Row("read-64k-mtu1024", _bulk("read", 1024), ROCE),
            Row("write-64b-rate", Perftest("ib_write_bw -s 64", (MESSAGE_RATE,))),
            Row("send-64b-latency", _latency("ib_send_lat -s 64")),
            Row("write-64b-latency", _latency("ib_write_lat -s 64")),
            Row("read-64b-latency", _latency("ib_read_lat -s 64")),
            Row("atomic-latency", _latency("ib_atomic_lat"), ROCE),
        ),
    ),
    Section(
        "One device, to itself",
        topology.single,
        (
            Row("local-write-64k", _bulk("write")),
            Row("local-send-64k", _bulk("send")),
            Row("local-read-64k", _bulk("read")),
        ),
    ),
)
