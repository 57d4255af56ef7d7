# SPDX-License-Identifier: GPL-2.0
"""Things are taken away under traffic. Each request completes once, or goes with its QP."""

import contextlib
from collections.abc import Callable, Iterator

import pytest

from rig import Guest, Link, topology

from .support import cm
from .support.network import netem, own_veth
from .support.programs import resources_return, scenario, start_scenario, traffic
from .support.scale import SEED, both_paths, scaled

pytestmark = pytest.mark.soak

#: The retries last 9 s: longer than a busy host stalls, and shorter than a scenario waits.
PATIENT = {"timeout": 18, "seed": SEED}


@pytest.fixture
def delayed(veth: Link) -> Iterator[Link]:
    """A link whose qdiscs always hold what was sent last."""
    with netem(veth.server, "delay 3ms"), netem(veth.client, "delay 3ms"):
        yield veth


PATHS = ["delayed", "single", "veth", "looped"]
every_path = pytest.mark.parametrize(
    "link", scaled(PATHS, debug=PATHS[:2], soak=PATHS), indirect=True
)


@every_path
def test_verbs(link: Link, guest: Guest) -> None:
    """Destroy, error, reset, resize, deregister, invalidate and munmap."""
    with resources_return(guest):
        rounds = scaled(5, debug=2, soak=50)
        print(start_scenario(link, "races", rounds=rounds, **PATIENT).wait(600).stdout)


@every_path
def test_kill(link: Link, guest: Guest) -> None:
    with resources_return(guest):
        start_scenario(link, "killed", rounds=scaled(5, debug=2, soak=50), **PATIENT).wait(600)


@contextlib.contextmanager
def connecting(link: Link) -> Iterator[None]:
    """Keeps the connection manager busy, for as long as it can, and then kills its user."""
    with cm.start(link, "churn", -1) as process:
        process.wait_for_output("flowing")
        yield


def hold_frames(link: Link) -> None:
    """Has the qdiscs keep all that is sent from now on, if anything is, and waits for some."""
    if link.server is not link.client:
        for host in (link.server, link.client):
            host.run(f"tc qdisc add dev {host.netdev} root netem delay 1000s")
        link.server.wait_until("tc -s qdisc | grep 'backlog [1-9]'")


@both_paths
def test_link_down(link: Link) -> None:
    host = link.server
    with traffic(link, "fails"), connecting(link):
        for _ in range(scaled(5, debug=3, soak=70)):
            host.run(f"ip link set {host.netdev} down; ip link set {host.netdev} up")
    # The netdev has lost this address.
    host.run(f"ip address add {host.ipv6}/64 dev {host.netdev} nodad")
    for end in (host, link.client):
        end.wait_until_active()
    scenario(link, "mixed_stream", count=20, **PATIENT)


def delete_links(link: Link) -> None:
    for host in (link.server, link.client):
        host.delete_device()


def unload_driver(link: Link) -> None:
    link.server.guest.unload()


NETWORKS = {"held": topology.veth, "single": topology.single, "looped": topology.single}
LOOPBACK_PACKETS = "/sys/module/rdma_rxe/parameters/loopback_packets"
REMOVALS = scaled(2, debug=1, soak=4, fast_soak=70)


@pytest.mark.parametrize("remove", [delete_links, unload_driver])
@pytest.mark.parametrize("path", scaled([*NETWORKS], debug=["held", "single"], soak=[*NETWORKS]))
def test_removal(bare_guest: Guest, path: str, remove: Callable[[Link], None]) -> None:
    with NETWORKS[path](bare_guest) as link:
        hosts = {link.server, link.client}
        for round_ in range(REMOVALS):
            for host in hosts if round_ else ():
                host.run(f"tc qdisc del dev {host.netdev} root", check=False)
                host.add_device()
                host.wait_until_active()
            bare_guest.run(f"echo {int(path == 'looped')} >{LOOPBACK_PACKETS}")
            with traffic(link, "vanishes"), connecting(link):
                hold_frames(link)
                remove(link)
                assert not bare_guest.run("rdma link").stdout
    bare_guest.load(bare_guest.driver)


def test_namespace_deletion(bare_guest: Guest) -> None:
    """The devices go with the netdevs, which go with the namespaces."""
    for _ in range(scaled(2, debug=1, soak=4, fast_soak=200)):
        with contextlib.ExitStack() as outlasting, own_veth(bare_guest, kill=False) as link:
            outlasting.enter_context(traffic(link, "vanishes"))
            with connecting(link):
                hold_frames(link)


def test_connection_manager_unloading(veth: Link, guest: Guest) -> None:
    usual = guest.cm
    for _ in range(scaled(2, debug=1, soak=20, fast_soak=200)):
        with contextlib.ExitStack() as held:
            with connecting(veth):
                held.enter_context(netem(veth.client, "delay 1000s"))
            guest.unload_cm()
        guest.load_cm(usual)
