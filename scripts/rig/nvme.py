# SPDX-License-Identifier: GPL-2.0
"""NVMe over Fabrics: a disk in the server's memory, which the client reaches by RDMA.

The kernel's NVMe drivers work only in the first network namespace, so the link
must be a `topology.single` or a `topology.cable`::

    with nvme.target(link.server), nvme.disk(link) as disk:
        link.client.run(f"dd if={disk} of=/dev/null bs=1M count=8 iflag=direct")
"""

import contextlib
from collections.abc import Iterator

from . import kernels
from .errors import RigError
from .process import stretched
from .shell import Shell
from .topology import Host, Link

#: The name of the target's one subsystem.
NQN = "nqn.2014-08.org.example:rxe"

_SERVICE = 4420
_SUBSYSTEM = f"/sys/kernel/config/nvmet/subsystems/{NQN}"
_PORT = "/sys/kernel/config/nvmet/ports/1"


def options(server: Host) -> str:
    """What ``nvme connect`` and ``nvme discover`` need to find the server's target."""
    return f"--transport rdma --traddr {server.ipv4} --trsvcid {_SERVICE}"


@contextlib.contextmanager
def target(server: Host) -> Iterator[None]:
    """Offers an empty disk of 1 GiB, which takes memory as it is written."""
    server.script(f"""
        modprobe null_blk gb=1 memory_backed=1
        modprobe nvmet-rdma
        mkdir {_SUBSYSTEM} {_SUBSYSTEM}/namespaces/1 {_PORT}
        cd {_SUBSYSTEM}
        echo 1 >attr_allow_any_host
        echo /dev/nullb0 >namespaces/1/device_path
        echo 1 >namespaces/1/enable
        cd {_PORT}
        echo rdma >addr_trtype
        echo ipv4 >addr_adrfam
        echo {server.ipv4} >addr_traddr
        echo {_SERVICE} >addr_trsvcid
        ln -s {_SUBSYSTEM} subsystems/
    """)
    removal = f"""
        rm {_PORT}/subsystems/{NQN}
        rmdir {_PORT} {_SUBSYSTEM}/namespaces/1 {_SUBSYSTEM}
        rmmod null_blk
    """
    with contextlib.ExitStack() as afterwards, _undone_by(server, removal):
        yield
        # The target's own locks are in disorder only if a port goes before its device.
        # See Documentation/security.md.
        if kernels.CHOSEN is kernels.DEBUG and server.has_device():
            server.delete_device()
            afterwards.callback(server.wait_until_active)
            afterwards.callback(server.add_device)


@contextlib.contextmanager
def disk(link: Link) -> Iterator[str]:
    """Connects the client to the server's `target`, and gives the path of the block device."""
    connect = f"nvme connect {options(link.server)} --nqn {NQN}"
    link.client.run(f"modprobe nvme-rdma && {connect} --keep-alive-tmo {stretched(5):.0f}")
    with _undone_by(link.client, f"nvme disconnect --nqn {NQN}"):
        # The node appears a moment before it can be opened.
        found = link.client.wait_until("head -c 1 /dev/nvme*n1 >/dev/null && ls /dev/nvme*n1")
        yield found.stdout.strip()


@contextlib.contextmanager
def _undone_by(shell: Shell, script: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        # The first failure is the one to report.
        with contextlib.suppress(RigError):
            shell.script(script)
        raise
    shell.script(script)
