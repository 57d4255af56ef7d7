# SPDX-License-Identifier: GPL-2.0
"""The standard networks. Each is a context manager, and they can exist side by side.

========  =================  ==========  ===============  =================
topology  namespaces         netdevs     RDMA devices     addresses
========  =================  ==========  ===============  =================
single    the first          net0        rxe0             192.0.2.1
veth      server, client     veth1, 2    rxe1, rxe2       198.51.100.1, .2
cable     each one's first   eth0        rxe3             203.0.113.1, .2
========  =================  ==========  ===============  =================

siw's devices are siw0 to siw3. Every end has an IPv6 address as well.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv6Address

from .errors import RigError
from .guest import Guest
from .process import TIMEOUT, Command, Result
from .shell import Shell

#: Large enough for a path MTU of 4096.
MTU = 9000

# The ranges that are reserved for documentation.
_SINGLE = ("192.0.2.", "2001:db8::")
_VETH = ("198.51.100.", "2001:db8:1::")
_CABLE = ("203.0.113.", "2001:db8:2::")


class Host(Shell):
    """One end of a link: an RDMA device on a netdev. Commands run in its namespace."""

    def __init__(
        self,
        guest: Guest,
        *,
        namespace: str | None = None,
        netdev: str,
        device_number: int,
        network: tuple[str, str],
        address: int,
    ) -> None:
        super().__init__(guest.channel, namespace)
        self.guest = guest
        self.netdev = netdev
        self.ipv4, self.ipv6 = (f"{prefix}{address}" for prefix in network)
        self._device_number = device_number

    @property
    def device(self) -> str:
        """The name of the RDMA device."""
        return f"{self._link_type}{self._device_number}"

    @property
    def sysfs(self) -> str:
        """The folder of the device's port."""
        return f"/sys/class/infiniband/{self.device}/ports/1"

    @property
    def namespace_file(self) -> str:
        """What a program gives to ``setns()`` to enter this host's namespace."""
        return f"/run/netns/{self.namespace}" if self.namespace else "/proc/1/ns/net"

    def bring_up(self, mtu: int) -> None:
        """Configures the netdev, and adds the RDMA device."""
        batch = f"""link set lo up
            link set {self.netdev} mtu {mtu} up
            address replace {self.ipv4}/24 dev {self.netdev}
            address replace {self.ipv6}/64 dev {self.netdev} nodad"""
        self.run(["ip", "-batch", "-"], stdin=batch.encode())
        self.add_device()

    def add_device(self) -> None:
        """Runs ``rdma link add``."""
        self.run(f"rdma link add {self.device} type {self._link_type} netdev {self.netdev}")

    def has_device(self) -> bool:
        """Whether the RDMA device exists."""
        return not self.run(["test", "-d", self.sysfs], check=False).status

    def delete_device(self) -> None:
        """Runs ``rdma link del``, if the device exists."""
        if self.has_device():
            self.run(f"rdma link del {self.device}")

    def wait_until_active(self) -> None:
        """Waits for the port to come up."""
        self.wait_until(["grep", "-q", "ACTIVE", f"{self.sysfs}/state"])

    def gid_index(self, address: str | None = None) -> int:
        """The index of the GID for one of this host's addresses, by default the IPv4 one."""
        address = address or self.ipv4
        gid = IPv6Address(address if ":" in address else f"::ffff:{address}").packed.hex(":", 2)
        found = self.wait_until(f"cd {self.sysfs}/gids && grep -slx {gid} ? ?? | grep .")
        return int(found.stdout.split()[0])

    def counters(self) -> dict[str, int]:
        """The port's hw_counters, as they are now."""
        folder = f"{self.sysfs}/hw_counters"
        # Only the first namespace's sysfs has them.
        lines = self.guest.run(f"cd {folder} && echo 0 >lifespan && grep '' *").stdout.split()
        pairs = (line.split(":") for line in lines)
        return {name: int(value) for name, value in pairs if name != "lifespan"}

    @property
    def _link_type(self) -> str:
        if not self.guest.driver:
            raise RigError("no driver is loaded")
        return self.guest.driver.link_type


@dataclass(frozen=True)
class Link:
    """Two hosts that can reach each other. On a single device they are the same."""

    server: Host
    client: Host

    def run_both(
        self,
        server: Command,
        client: Command,
        *,
        port: int,
        rdma_cm: bool = False,
        timeout: float = TIMEOUT,
    ) -> tuple[Result, Result]:
        """Runs a server and, once it listens on a TCP or an rdma_cm port, its client."""
        with self.server.start(server) as listener:
            try:
                wait = self.server.wait_for_cm if rdma_cm else self.server.wait_for_tcp
                wait(port, timeout, by=listener)
                answer = self.client.run(client, timeout=timeout)
            except RigError as error:
                error.add_note(f"The server printed:\n{listener.stdout}{listener.stderr}")
                raise
            return listener.wait(timeout), answer


def namespace_removal(*names: str) -> str:
    """A script that ends namespaces and their processes, and waits for the RDMA core to let go.

    The core uses freed memory if an RDMA device is removed during that: see
    ``Documentation/security.md``. A namespace loses its netdevs afterwards.
    """
    return f"""
        for name in {" ".join(names)}; do
            ip link add has-$name type veth peer witness netns $name
            kill -KILL $(ip netns pids $name) 2>/dev/null || true
            ip netns del $name
        done
        while ls /sys/class/net | grep -q ^has-; do sleep 0.05; done
    """


@contextlib.contextmanager
def _link(server: Host, client: Host, mtu: int, removal: str) -> Iterator[Link]:
    hosts = [server] if server is client else [server, client]

    def remove() -> None:
        for host in hosts:
            host.delete_device()
        for guest in {host.guest for host in hosts}:
            guest.script(removal)

    try:
        for host in hosts:
            host.bring_up(mtu)
        for host in hosts:
            host.wait_until_active()
        yield Link(server, client)
    except Exception:
        # The first failure is the one to report.
        with contextlib.suppress(RigError):
            remove()
        raise
    remove()


def single(guest: Guest, mtu: int = MTU) -> contextlib.AbstractContextManager[Link]:
    """One device in the first namespace, which talks to itself."""
    guest.run("ip link add net0 type veth peer net0-peer && ip link set net0-peer up")
    host = Host(guest, netdev="net0", device_number=0, network=_SINGLE, address=1)
    return _link(host, host, mtu, "ip link del net0")


def veth(guest: Guest, mtu: int = MTU) -> contextlib.AbstractContextManager[Link]:
    """Two devices in two namespaces, on the ends of a veth pair."""
    guest.script("""
        ip netns add server
        ip netns add client
        ip link add veth1 netns server type veth peer veth2 netns client
    """)
    server, client = (
        Host(guest, namespace=name, netdev=f"veth{n}", device_number=n, network=_VETH, address=n)
        for n, name in enumerate(("server", "client"), 1)
    )
    return _link(server, client, mtu, namespace_removal("server", "client"))


def cable(first: Guest, second: Guest, mtu: int = MTU) -> contextlib.AbstractContextManager[Link]:
    """A device in each of `two_guests`. The first is the server."""
    server, client = (
        Host(guest, netdev="eth0", device_number=3, network=_CABLE, address=n)
        for n, guest in enumerate((first, second), 1)
    )
    return _link(server, client, mtu, "ip address flush eth0; ip link set eth0 down")
