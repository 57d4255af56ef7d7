# SPDX-License-Identifier: GPL-2.0
"""The fixtures.

Tests share guests, so each must leave things as it found them. Before a test,
its guests prove which driver they have loaded; a kernel warning fails it.
"""

import contextlib
import itertools
import random
import time
from collections.abc import Generator, Iterator

import pytest

from rig import (
    Cm,
    Driver,
    Guest,
    Link,
    build,
    kernels,
    topology,
    two_guests,
)

from .support.driver import loopback_packets
from .support.network import own_veth
from .support.scale import FULL_SIZE, SEED, SOAK_UNTIL
from .support.shared import Bed, SharedBed, spoiled, stack_marks

# These have stages of their own, which name them.
collect_ignore = ["machine", "stock"]


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--driver",
        type=Driver,
        choices=[Driver.OURS, Driver.C],
        default=Driver.OURS,
        help="the driver under test; with the C driver, the tests of its faults fail",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in (
        "soak: runs in make soak too",
        "debug_only: like soak, but runs on no other kernel than the debug one",
        "once: does the same each time, so only the soak's first round runs it",
        "apart: does not use the main guest; added to such tests automatically",
    ):
        config.addinivalue_line("markers", marker)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    for item in items:
        if not {"_main", "link", "packet_link"} & {*item.fixturenames}:
            item.add_marker("apart")
    if kernels.CHOSEN is not kernels.DEBUG:
        items[:] = [item for item in items if not item.get_closest_marker("debug_only")]
    if FULL_SIZE:
        items[:] = [item for item in items if not item.get_closest_marker("once")]
    if SOAK_UNTIL:
        # By file, because a file's tests share guests.
        items.sort(key=lambda item: random.Random(f"{SEED} {item.path.name}").random())


def pytest_runtestloop(session: pytest.Session) -> bool | None:
    """Ends the soak on time. A test that has no successor dismantles its guests."""
    if not SOAK_UNTIL or session.testsfailed:
        return None
    for item, following in itertools.pairwise([*session.items, None]):
        is_last = time.time() > SOAK_UNTIL
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None if is_last else following)
        if is_last or session.shouldfail:
            break
    return True


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """The end of a round may be a long way off."""
    if SOAK_UNTIL and report.failed:
        print(f"\n{report.longreprtext}", flush=True)


def pytest_terminal_summary(terminalreporter) -> None:
    if stack_marks:
        terminalreporter.line("deepest kernel stack: {} bytes, in {}".format(*max(stack_marks)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    try:
        return (yield)
    except Exception:
        item.stash[spoiled] = True
        raise


@pytest.fixture(scope="session")
def driver(pytestconfig: pytest.Config) -> Driver:
    """The driver under test, which has been built along with the tests' programs."""
    chosen = Driver(pytestconfig.getoption("driver"))
    if chosen is Driver.OURS or Cm.usual(chosen) is not Cm.C:
        build.modules()
    build.programs()
    return chosen


@pytest.fixture(scope="session")
def _main_bed(driver: Driver) -> Iterator[SharedBed]:
    def make(bed: Bed) -> None:
        guest = bed.boot(Guest(driver))
        bed.guests = [guest]
        bed.connect("single", topology.single(guest))
        bed.connect("veth", topology.veth(guest))

    with contextlib.closing(SharedBed(make)) as shared:
        yield shared


# The debug kernel is slow to boot.
@pytest.fixture(scope="session" if kernels.CHOSEN is kernels.DEBUG else "module")
def _bare_bed(driver: Driver) -> Iterator[SharedBed]:
    def make(bed: Bed) -> None:
        bed.guests = [bed.boot(Guest(driver))]

    with contextlib.closing(SharedBed(make)) as shared:
        yield shared


@pytest.fixture(scope="module")
def _cable_bed(driver: Driver) -> Iterator[SharedBed]:
    def make(bed: Bed) -> None:
        bed.guests = bed.boot(two_guests(driver, Driver.C))
        bed.connect("cable", topology.cable(*bed.guests))

    with contextlib.closing(SharedBed(make)) as shared:
        yield shared


@pytest.fixture
def _main(request: pytest.FixtureRequest, _main_bed: SharedBed) -> Iterator[Bed]:
    yield from _main_bed.lend(request)


@pytest.fixture
def guest(_main: Bed) -> Guest:
    """The guest that holds `veth` and `single`."""
    return _main.guests[0]


@pytest.fixture
def veth(_main: Bed) -> Link:
    """Two devices in two namespaces."""
    return _main.links["veth"]


@pytest.fixture
def single(_main: Bed) -> Link:
    """One device that talks to itself, from memory to memory."""
    return _main.links["single"]


@pytest.fixture
def looped(single: Link) -> Iterator[Link]:
    """One device that talks to itself in packets."""
    with loopback_packets(single.server.guest):
        yield single


def _named_link(request: pytest.FixtureRequest) -> Link:
    link: Link = request.getfixturevalue(request.param)
    return link


@pytest.fixture(params=["veth", "single", "looped"])
def link(request: pytest.FixtureRequest) -> Link:
    """Each path through the driver in turn."""
    return _named_link(request)


@pytest.fixture(params=["veth", "looped"])
def packet_link(request: pytest.FixtureRequest) -> Link:
    """Each path that can lose packets in turn."""
    return _named_link(request)


@pytest.fixture
def scratch(guest: Guest) -> Iterator[Link]:
    """Like `veth`, but made for this test, which may do to it what it likes."""
    with own_veth(guest) as made:
        yield made


@pytest.fixture
def bare_guest(request: pytest.FixtureRequest, _bare_bed: SharedBed) -> Iterator[Guest]:
    """A guest with the driver loaded and no link, shared within one file or more."""
    for bed in _bare_bed.lend(request):
        yield bed.guests[0]


@pytest.fixture(params=["serving", "calling"])
def against_c(request: pytest.FixtureRequest, _cable_bed: SharedBed) -> Iterator[Link]:
    """Two guests, of which one has the C driver, in each role in turn."""
    for bed in _cable_bed.lend(request):
        cable = bed.links["cable"]
        yield cable if request.param == "serving" else Link(cable.client, cable.server)
