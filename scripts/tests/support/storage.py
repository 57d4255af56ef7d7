# SPDX-License-Identifier: GPL-2.0
"""What the tests of NVMe and NFS have in common."""

import contextlib
from collections.abc import Iterator

from rig import Link

from .driver import counting

MIB = 1 << 20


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
