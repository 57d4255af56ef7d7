# SPDX-License-Identifier: GPL-2.0
"""The rows that have targets, which are what the bench measures by default."""

from rig import Driver

from .cmtime import Cmtime, c_cm
from .conditions import Lossy
from .fio import Fio, nvme_disk
from .perftest import TYPICAL, Perftest, bulk, latency
from .program import Meter
from .stage import Stage
from .workload import RATE, Metric, Row, Section, Target

VERBS = ("write", "send", "read")
_ALL: tuple[Driver, ...] = tuple(Driver)


def _times(c: float, siw: float | None = None) -> tuple[Target, ...]:
    return (Target(c, Driver.C), *([Target(siw, Driver.SIW)] if siw else []))


def _busy_qps(count: int) -> Perftest:
    # A fixed amount of work: a timed run would end with most of it half done, and uncounted.
    return Perftest(f"ib_write_bw -s 8192 -m 4096 -q {count} -t 8 -Q 1 -N", count=12288 // count)


def _connection_targets(count: int) -> tuple[Target, ...]:
    return Target(2, Driver.C, only=Cmtime.WITH_QPS), Target(1, f"cmtime-{count}-c-cm")


_CONNECTIONS = (100, 2000)
_LATENCY = (*_times(2), Target(1, Driver.SIW, only=TYPICAL))
# A fixed amount of work: in a fixed time, a slow host would barely get through the first queueful.
_FAIRNESS = Meter(
    "stream op=write size=8192 qps=1024 depth=4 each=32",
    {"least_share": Metric("% of the mean, least served QP")},
)

TARGETS = (
    Section(
        "Two devices, over veth",
        Stage.veth,
        (
            *(Row(f"{verb}-64k-mtu4096", bulk(verb), _times(4, 2), _ALL) for verb in VERBS),
            *(Row(f"{verb}-64k-mtu1024", bulk(verb, 1024), _times(8)) for verb in VERBS),
            Row("write-64b-rate", Perftest("ib_write_bw -s 64", (RATE,)), _times(3), _ALL),
            *(
                Row(f"{verb}-64b-latency", latency(f"ib_{verb}_lat -s 64"), _LATENCY, _ALL)
                for verb in ("send", "write", "read")
            ),
            Row("atomic-latency", latency("ib_atomic_lat"), _times(2)),
            *(Row(f"loss-{verb}", Lossy(bulk(verb)), _times(3)) for verb in ("write", "read")),
            *(
                Row(
                    f"{transport.lower()}-received",
                    Perftest(f"ib_send_bw -c {transport} -s {size} -m 4096", as_received=True),
                    _times(2),
                )
                for transport, size in (("UC", 65536), ("UD", 4096))
            ),
            Row(
                "odp-write",
                Perftest("ib_write_bw -s 65536 -m 4096 --odp --perform_warm_up"),
                _times(2),
            ),
            Row("qps-8", _busy_qps(8), drivers=(Driver.OURS,)),
            Row("qps-1024", _busy_qps(1024), (*_times(2), Target(0.8, "qps-8"))),
            Row("qps-1024-fairness", _FAIRNESS, (Target(50, None),), (Driver.OURS,)),
        ),
    ),
    Section(
        "Connections, over veth",
        Stage.veth,
        (
            *(
                Row(f"cmtime-{count}", Cmtime(count), _connection_targets(count))
                for count in _CONNECTIONS
            ),
            *(
                Row(f"cmtime-{count}-c-cm", Cmtime(count), drivers=(Driver.OURS,), setting=c_cm)
                for count in _CONNECTIONS
            ),
        ),
    ),
    Section(
        "One device, to itself",
        Stage.single,
        (
            *(Row(f"local-{verb}-64k", bulk(verb), _times(8, 4), _ALL) for verb in VERBS),
            Row("nvme-4k-random", Fio(4096, 32, random=True), _times(2), setting=nvme_disk),
            Row("nvme-1m-sequential", Fio(2**20, 4, random=False), _times(4), setting=nvme_disk),
        ),
    ),
)
