# SPDX-License-Identifier: GPL-2.0
"""The kernel's own rdma selftests, run where they lie in its source."""

import contextlib
import re
from collections.abc import Iterator

import pytest

from rig import Driver, Guest, paths

from .support.shared import Bed, SharedBed

SELFTESTS = paths.CACHE / "linux/tools/testing/selftests"
SCRIPTS = sorted(script.name for script in (SELFTESTS / "rdma").glob("*.sh"))

#: Debian 13's rdma tool cannot move and rename a device in one command.
NEEDS_NEWER_IPROUTE2 = "move with requested destination name succeeds"


@pytest.fixture(scope="module")
def _bed(driver: Driver) -> Iterator[SharedBed]:
    def make(bed: Bed) -> None:
        bed.guests = [bed.boot(Guest(driver, folders=[SELFTESTS]))]

    with contextlib.closing(SharedBed(make)) as shared:
        yield shared


@pytest.fixture
def tester(request: pytest.FixtureRequest, _bed: SharedBed) -> Iterator[Guest]:
    """A guest with no link, which sees the selftests."""
    for bed in _bed.lend(request):
        yield bed.guests[0]


@pytest.mark.parametrize("script", SCRIPTS)
def test_selftest(tester: Guest, script: str) -> None:
    """Each script loads the module by name, and one that skips as a whole has status 4."""
    tester.unload()
    report = tester.run(["bash", SELFTESTS / "rdma" / script], timeout=120).stdout
    assert set(re.findall(r"^ok \d+ (.*) # SKIP", report, re.MULTILINE)) <= {NEEDS_NEWER_IPROUTE2}
    tester.run(["modprobe", "rdma_rxe"])
