# SPDX-License-Identifier: GPL-2.0
"""fio on a disk that is reached by NVMe over Fabrics."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

from rig import Link, RigError, nvme

from .workload import Measurement, Metric

_DISK = "/run/bench-disk"
_MEBIBYTES = 16
_DIRECTIONS = ("read", "write")


@contextlib.contextmanager
def nvme_disk(link: Link) -> Iterator[Link]:
    """The setting for `Fio`: a connected disk, whose memory the target has allocated."""
    with nvme.target(link.server), nvme.disk(link) as disk:
        link.client.script(f"""
            ln -sf {disk} {_DISK}
            dd if=/dev/zero of={_DISK} bs=1M count={_MEBIBYTES} oflag=direct
        """)
        yield link


@dataclass(frozen=True)
class Fio:
    """Direct reads for half of the time, and then writes."""

    block: int
    depth: int
    random: bool

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """Random access counts operations, and sequential access bytes."""
        unit = "thousand/s" if self.random else "MiB/s"
        return tuple(Metric(f"{unit}, {direction}") for direction in _DIRECTIONS)

    def measure(self, link: Link, seconds: int) -> Measurement:
        """Runs both jobs in one process, because fio is slow to start."""
        command = (
            f"fio --output-format=json --filename={_DISK} --size={_MEBIBYTES}M --thread"
            f" --direct=1 --ioengine=libaio --bs={self.block} --iodepth={self.depth}"
            f" --time_based --runtime={seconds * 500}ms --gtod_reduce=1 --disk_util=0 --stonewall"
        )
        for direction in _DIRECTIONS:
            command += f" --name={direction} --rw={'rand' if self.random else ''}{direction}"
        report = link.client.run(command.split(), timeout=30 + seconds).stdout
        try:
            jobs = [job[job["jobname"]] for job in json.loads(report)["jobs"]]
            figures = [j["iops"] / 1000 if self.random else j["bw_bytes"] / 2**20 for j in jobs]
            return Measurement(figures, payload=sum(job["io_bytes"] for job in jobs))
        except (KeyError, ValueError) as error:
            raise RigError(f"no figures in fio's report:\n{report}") from error
