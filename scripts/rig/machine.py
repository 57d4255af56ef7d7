# SPDX-License-Identifier: GPL-2.0
"""A guest that stands in for a user's machine. See ``scripts/setup/machine.sh``."""

import contextlib
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import paths, qemu
from .drivers import Driver
from .guest import Guest

_FOLDER = paths.CACHE / "machine"
_OPTIONS = (
    "net.ifnames=0 systemd.show_status=error"
    # Page-table isolation has QEMU flush its caches at every fault and system call.
    " mitigations=off"
    # A busy host must not look like a stall, to the kernel or to systemd.
    " watchdog_thresh=60 rcupdate.rcu_cpu_stall_timeout=120"
    " sysctl.kernel.hung_task_timeout_secs=600"
    " systemd.default_timeout_start_sec=3600 systemd.default_device_timeout_sec=3600"
    # These would only slow the boot down.
    " systemd.mask=ldconfig.service systemd.mask=systemd-journal-catalog-update.service"
    " systemd.mask=getty.target systemd.mask=getty-static.service"
)


class Machine(Guest):
    """Debian with systemd and its own modules, of which the rig loads none."""

    _BOOT_TIMEOUT = 900

    def _module_shares(self) -> list[qemu.Share]:
        return []

    def load(self, driver: Driver | None) -> None:
        """Leaves it to ``rdma link add``."""
        self.driver = driver


@contextlib.contextmanager
def new_disk() -> Iterator[Path]:
    """The disk of a machine on which nothing has been done."""
    with tempfile.TemporaryDirectory(dir=paths.OUT) as folder:
        subprocess.run(["cp", "--sparse=always", _FOLDER / "root.img", folder], check=True)
        yield Path(folder, "root.img")


@contextlib.contextmanager
def boot(disk: Path) -> Iterator[Machine]:
    """Runs a machine, whose eth0 is 192.0.2.1 and leads nowhere. The disk keeps its changes."""
    system = qemu.System(_FOLDER / "vmlinuz", _FOLDER / "initrd.img", disk, _OPTIONS, forgets=False)
    near_end, far_end = socket.socketpair()
    with near_end, far_end, Machine(memory=4096, cable=near_end, system=system) as machine:
        machine.run("systemctl is-system-running --wait", timeout=600, check=False)
        yield machine
        machine.run("sync", timeout=600)
