# SPDX-License-Identifier: GPL-2.0
"""Runs our scenarios, and the stock programs that need a server and a client."""

import contextlib
from collections.abc import Iterator

from rig import CommandError, Guest, Host, Link, Process

from .scale import SEED

PERFTESTS = [
    f"ib_{operation}_{measure}"
    for operation in ("send", "write", "read", "atomic")
    for measure in ("bw", "lat")
]

_PORT = 18515
_NOBODY_LISTENS = "RDMA_CM_EVENT_REJECTED; error: 8."
_EXAMPLE_PORTS = {"ucmatose": 7471, "udaddy": 7174}


def address(host: Host, ipv6: bool) -> str:
    """One of the host's two addresses."""
    return host.ipv6 if ipv6 else host.ipv4


def start_scenario(link: Link, name: str, *, ipv6: bool = False, **options: object) -> Process:
    """Starts a scenario of programs/, with the client as its end `a` and the server as `b`."""
    for end, host in (("a", link.client), ("b", link.server)):
        options = {end: host.device, f"{end}_address": address(host, ipv6), **options}
    words = [f"{key}={value}" for key, value in options.items()]
    return link.server.guest.start(["scenario", name, *words])


def scenario(link: Link, name: str, *, ipv6: bool = False, **options: object) -> str:
    """Runs a scenario, which must pass, and returns its output."""
    return start_scenario(link, name, ipv6=ipv6, **options).wait(120).stdout


@contextlib.contextmanager
def traffic(link: Link, fate: str, flows: int = 2) -> Iterator[None]:
    """Keeps connections busy and checks their completions. See the scenario of this name."""
    with start_scenario(link, "traffic", fate=fate, flows=flows, timeout=20, seed=SEED) as process:
        process.wait_for_output("flowing")
        yield
        process.close_input()
        process.wait()


@contextlib.contextmanager
def resources_return(guest: Guest) -> Iterator[None]:
    """Fails unless ``rdma resource`` comes back to what it showed before the block."""
    guest.wait_until("! rdma resource | grep 'ctx [1-9]'")
    before = guest.run("rdma resource").stdout.strip()
    yield
    guest.wait_until(
        [
            "sh",
            "-c",
            'rdma resource; [ "$(rdma resource | xargs)" = "$0" ]',
            " ".join(before.split()),
        ]
    )


def _converse(link: Link, server: str, client: str, *, cm: bool, port: int = _PORT) -> str:
    with link.server.start(server) as serving:
        (link.server.wait_for_cm if cm else link.server.wait_for_tcp)(port)
        report = link.client.run(client, timeout=30).stdout
        serving.wait()
    return report


def perftest(link: Link, program: str, *, cm: bool = False, ipv6: bool = False) -> None:
    """Runs one of `PERFTESTS`, which must report all its iterations."""
    iterations = 20

    def command(host: Host) -> str:
        if cm:
            path = "--rdma_cm" + (" --ipv6-addr" if ipv6 else "")
        else:
            path = f"--gid-index {host.gid_index(address(host, ipv6))}"
        return f"{program} -d {host.device} --CPU-freq --iters {iterations} {path}"

    target = address(link.server, ipv6 and cm)
    server, client = command(link.server), f"{command(link.client)} {target}"
    for attempts_left in (2, 1, 0):
        try:
            report = _converse(link, server, client, cm=cm)
            break
        except CommandError as error:
            # perftest connects twice, and the second time nothing waits for the server to listen.
            if not attempts_left or _NOBODY_LISTENS not in str(error):
                raise
    assert [str(iterations)] in [line.split()[1:2] for line in report.splitlines()], report


def pingpong(link: Link, transport: str, *, ipv6: bool = False) -> None:
    """Runs ibv_rc_pingpong or one of its kin, with its check of the data."""

    def command(host: Host) -> str:
        gid = host.gid_index(address(host, ipv6))
        return f"ibv_{transport}_pingpong -d {host.device} -g {gid} --iters 50 --chk"

    client = f"{command(link.client)} {link.server.ipv4}"
    report = _converse(link, command(link.server), client, cm=False)
    assert "50 iters in" in report
    assert "invalid data" not in report


def rping(link: Link, target: str | None = None) -> None:
    """Runs rping with its check of the data, by default to the server's IPv4 address."""
    command = f"rping -a {target or link.server.ipv4} -p {_PORT} -C 10 -S 5000 -V"
    report = _converse(link, f"{command} -s", f"{command} -c -v", cm=True)
    assert report.count("ping data: rdma-ping-") == 10


def cm_example(link: Link, program: str) -> None:
    """Runs ucmatose or udaddy."""
    server, client = (f"{program} {role} {link.server.ipv4}" for role in ("-b", "-s"))
    assert "return status 0" in _converse(
        link, server, client, cm=True, port=_EXAMPLE_PORTS[program]
    )


def rstream(link: Link) -> None:
    """Runs rstream with its check of the data."""
    command, target = f"rstream -p {_PORT} -S 65536 -C 10 -T v", link.server.ipv4
    report = _converse(link, f"{command} -b {target}", f"{command} -s {target}", cm=True)
    assert "custom" in report
    assert "failed" not in report
