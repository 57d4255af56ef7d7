# SPDX-License-Identifier: GPL-2.0
"""Runs perftest's programs and reads their reports."""

from dataclasses import dataclass

from rig import Driver, Host, Link, RigError

from .workload import Metric

PORT = 18515

BANDWIDTH = Metric("MiB/s")
MESSAGE_RATE = Metric("thousand/s")
TYPICAL = Metric("us, typical", lower_is_better=True)
P99 = Metric("us, 99%", lower_is_better=True)

#: Where the report's line of figures has each metric, and the factor to its unit.
_COLUMNS = {BANDWIDTH: (3, 1), MESSAGE_RATE: (4, 1000), TYPICAL: (4, 1), P99: (7, 1)}
#: Round trips in a latency run, for each second that was asked for.
_ROUND_TRIPS = 2000


def run(link: Link, command: str, timeout: float = 60) -> str:
    """Runs a program at both ends, and returns the client's report."""
    # iWARP has no other way to connect.
    rdma_cm = link.server.guest.driver is Driver.SIW

    def on(host: Host) -> str:
        # siw cannot listen on the wildcard address while it has a device in another namespace.
        address = f"-R --bind_source_ip {host.ipv4}" if rdma_cm else f"-x {host.gid_index()}"
        return f"{command} -F -d {host.device} {address}"

    server, client = on(link.server), f"{on(link.client)} {link.server.ipv4}"
    _, result = link.run_both(server, client, port=PORT, rdma_cm=rdma_cm, timeout=timeout)
    return result.stdout


@dataclass(frozen=True)
class Perftest:
    """A perftest program with its options, as a workload."""

    command: str
    metrics: tuple[Metric, ...]

    def measure(self, link: Link, seconds: int) -> list[float]:
        """One figure for each metric."""
        # A timed run reports no percentiles.
        length = f"-n {seconds * _ROUND_TRIPS}" if TYPICAL in self.metrics else f"-D {seconds} -f 0"
        report = run(link, f"{self.command} {length}", timeout=30 + 2 * seconds)
        try:
            figures = report[report.index(" #bytes") :].splitlines()[1].split()
            columns = (_COLUMNS[metric] for metric in self.metrics)
            return [float(figures[column]) * factor for column, factor in columns]
        except (ValueError, IndexError) as error:
            raise RigError(f"no figures in the report of {self.command}:\n{report}") from error
