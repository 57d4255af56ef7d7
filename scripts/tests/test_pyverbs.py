# SPDX-License-Identifier: GPL-2.0
"""rdma-core's pyverbs suite, without the tests of single vendors.

The suite calls itself OK however much of it skips, so every outcome is compared
with pyverbs/expected.txt.
"""

import compileall
import gzip
import json
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from rig import Host, Link, paths

from .support.driver import counting, parameter, setting
from .support.programs import address
from .support.scale import SEED, scaled

FOLDER = Path(__file__).with_name("pyverbs")
INSTALLED = Path("/usr/share/doc/rdma-core/tests")

_LINES = (FOLDER / "expected.txt").read_text().splitlines()
_MARKS = [line.split() for line in _LINES if line and not line.startswith("#")]
EXPECTED = {name: "skip" if mark == "skip" else "pass" for mark, name in _MARKS}
RC_TESTS = [name for mark, name in _MARKS if mark == "rc"]

LOSS = 0.02

either_family = pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])


@pytest.fixture(scope="module")
def suite() -> Path:
    """The suite, which Debian ships partly compressed, unpacked and compiled for the guest."""
    folder = paths.OUT / "pyverbs"
    folder.mkdir(exist_ok=True)
    for file in INSTALLED.iterdir():
        text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        (folder / file.name.removesuffix(".gz")).write_bytes(text)
    # In place of their sources, since the host and the guest keep bytecode in different places.
    assert compileall.compile_dir(folder, quiet=1, legacy=True, force=True)
    for source in folder.glob("*.py"):
        source.unlink()
    build = ["cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", FOLDER / "advise.c"]
    subprocess.run([*build, "-o", folder / "advise.so", "-libverbs"], check=True)
    return folder


@pytest.fixture(autouse=True)
def _huge_pages(single: Link) -> Iterator[None]:
    with setting(single.server.guest, "/proc/sys/vm/nr_hugepages", 8):
        yield


def run_suite(host: Host, suite: Path, ipv6: bool, names: Sequence[str] = ()) -> None:
    """Runs the named tests, or all, which must end as expected."""
    gid = host.gid_index(address(host, ipv6))
    command = ["python3", FOLDER / "run.py", suite, "--dev", host.device, "--gid", gid, *names]
    report = host.run(command, env={"LD_PRELOAD": str(suite / "advise.so")}, timeout=900).stdout
    results = [json.loads(line) for line in report.splitlines()]

    surprises = [
        "{name}: {outcome}\n{detail}".format_map(result)
        for result in results
        if result["outcome"] != EXPECTED.get(result["name"])
    ]
    assert not surprises, "\n".join(surprises)
    assert sorted(result["name"] for result in results) == sorted(names or EXPECTED)


@either_family
@pytest.mark.parametrize("path", ["single", "looped"])
def test_suite(request: pytest.FixtureRequest, path: str, suite: Path, ipv6: bool) -> None:
    run_suite(request.getfixturevalue(path).server, suite, ipv6)


@pytest.mark.debug_only
@pytest.mark.parametrize("link", ["single", "looped"], indirect=True)
def test_share_of_the_suite(link: Link, suite: Path) -> None:
    """Each round of the soak takes the next share."""
    names = [name for name, outcome in EXPECTED.items() if outcome == "pass"]
    shares = scaled(1, debug=12, soak=2)
    run_suite(link.server, suite, False, names[SEED % shares :: shares])


@either_family
def test_rc_with_loss(looped: Link, suite: Path, ipv6: bool) -> None:
    host = looped.server
    with parameter(host.guest, "loopback_loss", int(LOSS * 1e6)), counting(host) as risen:
        run_suite(host, suite, ipv6, RC_TESTS)

    # Every packet that arrives is counted, as received or as dropped for a reason.
    arrived = sum(count for name, count in risen.items() if name.startswith(("rcvd_pkts", "drop_")))
    assert LOSS / 2 < 1 - arrived / risen["sent_pkts"] < LOSS * 2
    assert risen["duplicate_request"] > 0


def test_prefetch_saves_faults(single: Link, suite: Path) -> None:
    """The suite's prefetch tests would pass even if the advice were ignored."""

    def faults(test: str) -> int:
        with counting(single.server) as risen:
            run_suite(single.server, suite, False, [f"test_odp.OdpTestCase.test_odp_{test}"])
        return risen["page_faults"]

    # Both drop the two ends' pages in every round, and one of them prefetches the sender's.
    assert faults("implicit_sync_prefetch_rc_traffic") < 0.75 * faults("implicit_rc_traffic")
