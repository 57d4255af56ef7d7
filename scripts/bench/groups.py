# SPDX-License-Identifier: GPL-2.0
"""The groups of rows, and how names choose among them."""

import dataclasses
import fnmatch
import functools
from collections.abc import Iterable

from .conditions import one_cpu, vlan
from .perftest import bulk, latency
from .program import Meter, bandwidth, stream
from .rows import TARGETS, VERBS
from .sockets import SOCKETS
from .stage import Stage
from .workload import NO_SLOWER, RATE, ROCE, Metric, Row, Section

KIB, MIB = 2**10, 2**20


def _cost(scenario: str, **units: str) -> Meter:
    metrics = {name: Metric(unit, lower_is_better=True) for name, unit in units.items()}
    return Meter(scenario, metrics, milliseconds=1000)


def _points(prefix: str, meters: dict[str, Meter]) -> Iterable[Row]:
    return (Row(f"{prefix}-{name}", meter, NO_SLOWER) for name, meter in meters.items())


def _size(size: int) -> str:
    for unit, letter in ((MIB, "m"), (KIB, "k")):
        if size % unit == 0:
            return f"{size // unit}{letter}"
    return f"{size}b"


_COSTS = {
    "idle-qp": _cost("idle_qps", memory="KiB of kernel memory", time="us to create"),
    "region-1g": _cost("large_regions", memory="KiB of kernel memory", time="ms to register"),
    "region-4k": _cost("small_regions", time="us to register"),
    # Each must cost as much as in the rows above, which make 1,000 and 2,000.
    "idle-qp-10000": _cost(
        "idle_qps qps=10000", memory="KiB of kernel memory", time="us to create"
    ),
    "region-4k-100000": _cost("small_regions regions=100000", time="us to register"),
    # Waiting for events, because polling would be counted.
    **{f"cpu-{v}": _cost(f"stream op={v} events=1", cpu="CPU seconds a GiB") for v in VERBS},
}

_CEILINGS = {
    "tcp": "tcp",
    "udp-gso-crc-4112b": "udp size=4112",
    "udp-gso-crc-1040b": "udp size=1040",
    "memcpy": "memcpy",
}

_FEATURES = {
    "srq-64b": stream("send", 64, "srq=1"),
    "srq-64k": stream("send", options="srq=1"),
    "inline-write": stream("write", 64, "inline=1"),
    "inline-send": stream("send", 64, "inline=1"),
    "fenced-read": stream("read", 64, "fence=1"),
    "window-bind-invalidate": Meter("stream op=window size=4096", {"rate": RATE}),
    "flush": Meter("stream op=flush size=4096 extended=1", {"rate": RATE}),
    "atomic-write": stream("atomic_write", 8, "extended=1"),
    "extended-post": stream("write", 64, "extended=1"),
    "cq-event-each": stream("send", 64, "events=1 depth=1"),
    "odp-first-touch": bandwidth("first_touch"),
    "odp-prefetch": bandwidth("prefetch"),
    "multicast": stream("send", KIB, "multicast=1"),
    "cm-connect": _cost("connections", time="us a connection"),
    "rsockets": bandwidth("rsockets"),
}

_SWEEP = {
    **{
        f"{verb}-{_size(size)}": stream(verb, size)
        for verb in VERBS
        for size in (1, 256, 4 * KIB, 4 * KIB + 1, 100_003, MIB, 8 * MIB)
    },
    **{f"{verb}-32sges": stream(verb, options="sges=32") for verb in VERBS},
    "write-32sges-of-7b": stream("write", 32 * 7, "sges=32"),
    **{f"write-mtu{n}": stream("write", options=f"mtu={n}") for n in (256, 512, 1024, 2048, 4096)},
    "read-mtu256": stream("read", options="mtu=256"),
    **{
        f"{verb}-{option}": stream(verb, options=f"{option}=1")
        for option in ("ipv6", "both", "events")
        for verb in VERBS
    },
}

_ON_ONE_CPU = {
    **{verb: stream(verb) for verb in VERBS},
    "send-64b": stream("send", 64),
    "send-64b-events": stream("send", 64, "events=1 depth=1"),
}

GROUPS: dict[str, tuple[Section, ...]] = {
    "targets": TARGETS,
    "costs": (Section("Costs, over veth", Stage.veth, tuple(_points("cost", _COSTS))),),
    "ceilings": (
        Section(
            "Ceilings, over veth",
            Stage.veth,
            tuple(
                Row(f"ceiling-{name}", bandwidth(scenario, 1000), drivers=())
                for name, scenario in _CEILINGS.items()
            ),
        ),
    ),
    "pairs": tuple(
        Section(
            f"Two guests, server: {server}",
            functools.partial(Stage.cable, server=server),
            (
                *(Row(f"pair-{verb}-to-{server}", bulk(verb)) for verb in VERBS),
                Row(f"pair-latency-to-{server}", latency("ib_send_lat -s 64", 200)),
            ),
        )
        for server in ROCE
    ),
    "features": (
        Section(
            "Features, over veth",
            Stage.veth,
            (
                *_points("feature", _FEATURES),
                Row("feature-vlan", stream("write"), NO_SLOWER, setting=vlan),
            ),
        ),
    ),
    "sockets": (SOCKETS,),
    "sweep": (
        Section(
            "Sweep, over veth",
            Stage.veth,
            (
                *_points("sweep", _SWEEP),
                *(
                    dataclasses.replace(row, setting=one_cpu)
                    for row in _points("sweep-1cpu", _ON_ONE_CPU)
                ),
            ),
        ),
    ),
}

SECTIONS = tuple(section for group in GROUPS.values() for section in group)


def names_in(sections: Iterable[Section]) -> list[str]:
    """The names of the sections' rows."""
    return [row.name for section in sections for row in section.rows]


def matching(text: str) -> list[str]:
    """The rows of a group, or else the default rows that hold the text, or else any that do."""
    if text in GROUPS or text == "all":
        return names_in(GROUPS.get(text, SECTIONS))
    pattern = f"*{text}*"
    return fnmatch.filter(names_in(TARGETS), pattern) or fnmatch.filter(names_in(SECTIONS), pattern)


def narrowed(names: set[str]) -> list[Section]:
    """The sections, with none but these rows."""
    return [
        dataclasses.replace(section, rows=rows)
        for section in SECTIONS
        if (rows := tuple(row for row in section.rows if row.name in names))
    ]
