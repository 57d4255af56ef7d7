# SPDX-License-Identifier: GPL-2.0
"""KUnit on the debug kernel, and that each kind of its reports fails a test."""

import contextlib
import subprocess

import pytest

from checks.suites import kunit_in
from checks.tally import Tally
from rig import Guest, KernelError, paths

from .support.shared import check_log

pytestmark = [pytest.mark.debug_only, pytest.mark.once]

REPORTS = {
    # First, since KASAN's report switches lockdep off.
    "lock_inversion": "circular locking dependency",
    "use_after_free": "KASAN: slab-use-after-free",
    "sleep_in_atomic": "sleeping function called from invalid context",
    "live_timer_set_up": "ODEBUG: init active",
}
COMMIT = "echo {} >/sys/module/planted_faults/parameters/fault"


def is_quiet(guest: Guest) -> bool:
    """Waits for the parameter's lock, and says whether the kernel reported nothing meanwhile."""
    with contextlib.suppress(KernelError):
        guest.run(COMMIT.format("nothing"), check=False)
        return True
    return not guest.alive


def test_kunit(bare_guest: Guest) -> None:
    tally = Tally()
    kunit_in(tally, bare_guest)
    assert not tally.failures
    check_log(bare_guest, ("should be marked slow",))


@pytest.mark.usefixtures("driver")
def test_planted_faults() -> None:
    with (
        pytest.raises(KernelError, match=r"(?s)leaked memory.*\[planted_faults\]"),
        Guest(None) as guest,
    ):
        guest.run(["insmod", paths.MODULES / "planted_faults.ko"])
        guest.run(COMMIT.format("leak"))
        for fault, report in REPORTS.items():
            with pytest.raises(KernelError, match=report):
                guest.run(COMMIT.format(fault))
            # The rest of a report that came slowly would pass for the next.
            while not is_quiet(guest):
                pass


@pytest.mark.usefixtures("driver")
@pytest.mark.parametrize("crate", ["rxe", "rdma", "net", "ib_cm", "mad"])
def test_rust_is_instrumented(crate: str) -> None:
    assert b"__asan_report_load" in subprocess.check_output(
        ["nm", paths.MODULES / f"rust/{crate}/{crate}.o"]
    )
