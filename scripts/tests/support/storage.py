# SPDX-License-Identifier: GPL-2.0
"""What the tests of NVMe and NFS have in common."""

import contextlib
import json
from collections.abc import Iterator

from rig import Link

from .driver import counting

MIB = 1 << 20

FIO = "fio --name test --ioengine libaio --direct 1 --iodepth 32 --output-format json"

#: The share of the disk that each of fio's two jobs writes.
SHARE = 8 * MIB


@contextlib.contextmanager
def carrying(link: Link, size: int) -> Iterator[dict[str, int]]:
    """Fails unless the devices' counters show `size` bytes each way in the block.

    Afterwards the dictionary says how much the server's counters rose.
    """
    with counting(link.server) as at_server, counting(link.client) as at_client:
        yield at_server
    least = 2 * size if link.server is link.client else size
    for risen in (at_server, at_client):
        assert risen["sent_bytes"] >= least
        assert risen["rcvd_bytes"] >= least
        assert risen["retry_exceeded_err"] == risen["retry_rnr_exceeded_err"] == 0


def write_and_verify(link: Link, disk: str) -> dict[str, int]:
    """Writes blocks of many sizes and reads them back. Gives the rise in the server's counters."""
    # Small writes travel inside the command, and the target fetches the others.
    command = (
        f"{FIO} --filename {disk} --rw randwrite --bssplit 512/20:4k/30:12k/20:68k/20:1m/10"
        f" --numjobs 2 --size {SHARE} --offset_increment {SHARE} --group_reporting"
        " --verify crc32c --verify_fatal 1 --verify_state_save 0"
    )
    with carrying(link, 2 * SHARE) as risen:
        report = link.client.run(command).stdout
    # fio may print notes first.
    (job,) = json.loads(report[report.index("{") :])["jobs"]
    assert job["read"]["io_bytes"] == job["write"]["io_bytes"] >= 2 * SHARE
    return risen
