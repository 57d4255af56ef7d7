# SPDX-License-Identifier: GPL-2.0
"""SDP beside rsockets and TCP, under one program."""

import contextlib
from collections.abc import Iterator

from rig import Driver, Link, sdp

from .program import Meter
from .stage import Stage
from .workload import BANDWIDTH, ROCE, Metric, Row, Section, Target

_BULK = {"bandwidth": BANDWIDTH, "cpu": Metric("CPU seconds a GiB", lower_is_better=True)}
_WORKLOADS = {
    "64b": ("write=64", {"bandwidth": BANDWIDTH}),
    "1k": ("write=1024", {"bandwidth": BANDWIDTH}),
    "64k": ("write=65536", _BULK),
    "4m": ("write=4194304", _BULK),
    "latency": ("write=64 echo=1", {"time": Metric("us one way", lower_is_better=True)}),
}


@contextlib.contextmanager
def _with_sdp(link: Link) -> Iterator[Link]:
    with sdp.loaded(link.client.guest):
        yield link


def _rows() -> Iterator[Row]:
    for name, (options, figures) in _WORKLOADS.items():
        rival = f"rsockets-{name}"
        targets = (Target(2, rival, BANDWIDTH, over=Driver.C), Target(1, rival, BANDWIDTH))
        for row, scenario, wanted, drivers in (
            (f"sdp-{name}", "sdp", targets, ROCE),
            (rival, "rsockets buffer=1048576", (), ROCE),
            (f"tcp-{name}", "tcp", (), ()),
        ):
            meter = Meter(f"{scenario} {options}", figures, milliseconds=500)
            yield Row(row, meter, wanted, drivers, _with_sdp)


SOCKETS = Section("Sockets, over veth", Stage.veth, tuple(_rows()))
