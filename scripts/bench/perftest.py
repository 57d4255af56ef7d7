# SPDX-License-Identifier: GPL-2.0
"""Runs perftest's programs and reads their reports."""

import functools
from dataclasses import dataclass

from rig import Driver, Host, Link, Result, RigError

from .workload import BANDWIDTH, RATE, Measurement, Metric

PORT = 18515

TYPICAL = Metric("us, typical", lower_is_better=True)
P99 = Metric("us, 99%", lower_is_better=True)

#: Where the report's line of figures has each metric, and the factor to its unit.
_COLUMNS = {BANDWIDTH: (3, 1), RATE: (4, 1000), TYPICAL: (4, 1), P99: (7, 1)}

#: perftest says this if a busy host has upset the calibration of its clock, and reports zero.
_NO_CLOCK = "Correlation coefficient"
_ATTEMPTS = 3


@functools.cache
def _device_options(host: Host) -> str:
    # iWARP connects only by rdma_cm, and siw cannot listen on the wildcard address while
    # it has a device in another namespace.
    if host.guest.driver is Driver.SIW:
        return f"-d {host.device} -R --bind_source_ip {host.ipv4}"
    return f"-d {host.device} -x {host.gid_index()}"


def _run_both(link: Link, command: str, timeout: float) -> tuple[Result, Result]:
    server, client = (f"{command} -F {_device_options(h)}" for h in (link.server, link.client))
    return link.run_both(
        server.split(),
        [*client.split(), link.server.ipv4],
        port=PORT,
        rdma_cm=link.server.guest.driver is Driver.SIW,
        timeout=timeout,
    )


def run(link: Link, command: str, timeout: float = 60) -> str:
    """Runs a program at both ends, and returns the client's report."""
    return _run_both(link, command, timeout)[1].stdout


@dataclass(frozen=True)
class Perftest:
    """A perftest program with its options, as a workload."""

    command: str
    metrics: tuple[Metric, ...] = (BANDWIDTH,)
    #: Requests on each QP for each second that was asked for, in place of a timed run.
    count: int | None = None
    #: Whether to believe the server, because the client is not told what was lost.
    as_received: bool = False

    def measure(self, link: Link, seconds: int) -> Measurement:
        """Runs the program at both ends."""
        length = f"-n {seconds * self.count}" if self.count else f"-D {seconds} -f 0"
        for _ in range(_ATTEMPTS):
            server, client = _run_both(link, f"{self.command} {length}", timeout=30 + 5 * seconds)
            result = server if self.as_received else client
            if _NO_CLOCK not in result.stderr:
                break
        else:
            raise RigError(f"{self.command} could not calibrate its clock:\n{result.stderr}")
        report = result.stdout
        try:
            line = report[report.index(" #bytes") :].splitlines()[1].split()
            columns = (_COLUMNS[metric] for metric in self.metrics)
            figures = [float(line[column]) * factor for column, factor in columns]
            return Measurement(figures, payload=int(line[0]) * int(line[1]))
        except (ValueError, IndexError) as error:
            raise RigError(f"no figures in the report of {self.command}:\n{report}") from error


def bulk(verb: str, mtu: int = 4096) -> Perftest:
    """The bandwidth of 64 KiB messages."""
    return Perftest(f"ib_{verb}_bw -s 65536 -m {mtu}")


def latency(command: str, round_trips: int = 2000) -> Perftest:
    """The typical latency and the 99th percentile, which a timed run would not report."""
    return Perftest(command, (TYPICAL, P99), count=round_trips)
