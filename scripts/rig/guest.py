# SPDX-License-Identifier: GPL-2.0
"""A virtual machine with a driver loaded."""

import contextlib
import functools
import shlex
import shutil
import socket
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP
from typing import Self

from . import kernels, paths, qemu
from .console import Console
from .drivers import Cm, Driver, ModuleTree
from .errors import CommandTimeout, KernelError, RigError
from .process import Channel
from .qemu import Share
from .shell import Shell

_REMOVE_WITH_USERS = """remove() {
    for user in /sys/module/$1/holders/*; do [ ! -e "$user" ] || remove "${user##*/}"; done
    [ ! -d "/sys/module/$1" ] || rmmod "$1"
}; remove"""

# kmemleak reports an object that is five seconds old, and that two scans have found the same.
# A scan can miss a pointer that is being moved, so a third has to agree.
_SCAN_FOR_LEAKS = """cd /sys/kernel/debug
    sleep 5 & echo scan >kmemleak; wait
    echo scan >kmemleak
    if grep -q . kmemleak; then sleep 5; echo scan >kmemleak; cat kmemleak; echo clear >kmemleak; fi
"""


class Guest(Shell):
    """A guest, which has booted and loaded `driver` when the constructor returns.

    Its disk is a throw-away copy of the Debian root, and it has no network but a
    `cable` (see `two_guests`). It can read the checkout, and write to the output
    folder and to `folders`, all at the host's paths. `memory` is in MiB.
    """

    _BOOT_TIMEOUT = 180

    def __init__(
        self,
        driver: Driver | None = Driver.OURS,
        *,
        cpus: int = 2,
        memory: int = 2048,
        folders: Sequence[Path] = (),
        kernel_options: str = "",
        cable: socket.socket | None = None,
        system: qemu.System = qemu.PLAIN,
    ) -> None:
        #: The driver that was loaded last.
        self.driver: Driver | None = None
        #: The connection manager that is loaded.
        self.cm: Cm | None = None
        with contextlib.ExitStack() as undo:
            private = Path(tempfile.mkdtemp(prefix="guest-", dir="/run"))
            undo.callback(shutil.rmtree, private)
            #: An empty folder that the host and the guest can both write, at the same path.
            self.exchange = private / "exchange"
            self.exchange.mkdir()
            self._modules = ModuleTree(private)
            self._console = Console(private / "console")

            writable = {paths.OUT, self.exchange, *folders}
            shares = [
                Share(Path(__file__).with_name("boot"), Path("/mnt")),
                *self._module_shares(),
                # In order, so that a folder is mounted before those inside it.
                *(
                    Share(folder, folder, folder in writable)
                    for folder in sorted({paths.PROJECT, paths.KERNEL, *writable})
                ),
            ]

            command_line = functools.partial(
                qemu.command_line,
                cpus=cpus,
                memory=memory,
                console=self._console.path,
                cable_fd=cable.fileno() if cable else None,
                shares=shares,
                kernel_options=kernel_options,
                system=system,
            )
            # Once in a long while a guest stalls in silence, before it has any module of ours.
            for may_retry in (True, False):
                try:
                    undo.enter_context(self._boot(command_line, cable, shares))
                    break
                except CommandTimeout as error:
                    problem = f"the guest did not boot\n{self._console.text()}"
                    if not may_retry:
                        raise KernelError(problem) from error
                    warnings.warn(problem, stacklevel=2)
            self.load(driver)
            self._undo = undo.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """Closes the guest, after a last look at its kernel's health."""
        with self._undo:
            if not failure:
                self.check()
                self.check_leaks()

    def close(self) -> None:
        """Switches the guest off, whatever state it is in."""
        self._undo.close()

    @property
    def alive(self) -> bool:
        """Whether QEMU still runs."""
        return self._qemu.poll() is None

    def check(self) -> None:
        """Raises `KernelError` if the guest is dead, and once for each report of its kernel's."""
        if report := self._console.new_trouble():
            raise KernelError(f"the guest's kernel reported:\n{report}")
        if not self.alive:
            errors = self._console.path.with_name("qemu").read_text()
            raise KernelError(f"the guest died\n{errors}{self._console.text()[-6000:]}")

    def check_leaks(self) -> None:
        """Raises `KernelError` if the kernel has kmemleak, and that finds a new leak."""
        if kernels.CHOSEN.finds_leaks and (report := self.script(_SCAN_FOR_LEAKS).stdout):
            raise KernelError(f"the guest's kernel leaked memory:\n{report[:12000]}")

    def pause(self, paused: bool) -> None:
        """Freezes the whole guest, as a busy hypervisor would, or lets it go on."""
        self._qemu.send_signal(SIGSTOP if paused else SIGCONT)

    def kernel_log(self) -> str:
        """The kernel's messages of every level, since the last call or the last `load`."""
        return self.run(["dmesg", "--read-clear"]).stdout

    def kill_all(self) -> None:
        """Kills the commands that are still running."""
        for process in list(self.channel.running.values()):
            process.stop(SIGKILL)

    def load(self, driver: Driver | None) -> None:
        """Unloads the present driver, and loads this one with the user-space interfaces."""
        self.unload()
        self._modules.install(driver)
        self.driver = driver
        self.load_cm(Cm.usual(driver))
        self.run("dmesg --clear")
        if driver:
            self.run(["modprobe", driver.module])
            self.verify_driver()

    def load_cm(self, cm: Cm) -> None:
        """Loads this connection manager in place of any other, and rdma_ucm above it."""
        if cm is not self.cm:
            self.unload_cm()
            self._modules.install_cm(cm)
            self.cm = cm
        self.run("modprobe -a ib_uverbs rdma_ucm")
        self.verify_cm()

    def installed(self, module: Path) -> contextlib.AbstractContextManager[None]:
        """Lets ``modprobe`` find one more module."""
        return self._modules.holding(module)

    def unload_cm(self) -> None:
        """Unloads the connection manager, and every module that depends on it."""
        if self.cm:
            self.script(f"{_REMOVE_WITH_USERS} {self.cm.module}")
            self.cm = None

    def verify_cm(self) -> None:
        """Raises `RigError` unless the very file that was asked for is loaded."""
        if not self.cm or not self._is_loaded(self.cm.module, self._modules.cm_file):
            raise RigError(f"the connection manager that is loaded is not {self.cm}")

    def _is_loaded(self, module: str, file: Path) -> bool:
        note = self.run(["od", "-An", "-vtx1", f"/sys/module/{module}/notes/.note.gnu.build-id"])
        return bytes.fromhex(note.stdout) in file.read_bytes()

    def unload(self) -> None:
        """Unloads the driver if it is loaded. ``modprobe`` can still find it."""
        if self.driver:
            module = self.driver.module
            self.run(f"[ ! -d /sys/module/{module} ] || rmmod {module}")

    def verify_driver(self) -> None:
        """Raises `RigError` unless the very file that was asked for is loaded."""
        if not self.driver:
            raise RigError("no driver is loaded")
        sysfs = f"/sys/module/{self.driver.module}"
        if not self._is_loaded(self.driver.module, self._modules.file(self.driver)):
            raise RigError(f"the loaded module is not {self.driver.file}")

        # Of the two modules named rdma_rxe, only ours has a version.
        version = self.run(["cat", f"{sysfs}/version"], check=False).stdout.strip()
        ours = self.driver is Driver.OURS
        if version != self._modules.version(self.driver) or bool(version) != ours:
            raise RigError(f"{self.driver.file} has version {version!r}: not driver {self.driver}")

    def _module_shares(self) -> list[Share]:
        return [Share(self._modules.top, Path("/lib/modules"))]

    def _boot(
        self,
        command_line: Callable[..., list[str]],
        cable: socket.socket | None,
        shares: Sequence[Share],
    ) -> contextlib.ExitStack:
        """Starts QEMU and mounts the shares. Closing the result switches the guest off."""
        with contextlib.ExitStack() as undo:
            self._console.path.write_text("")
            self._console = Console(self._console.path)
            ours, theirs = socket.socketpair()
            undo.enter_context(ours)
            with theirs, self._console.path.with_name("qemu").open("w") as errors:
                self._qemu = subprocess.Popen(
                    command_line(agent_fd=theirs.fileno()),
                    stdin=subprocess.DEVNULL,
                    stdout=errors,
                    stderr=errors,
                    pass_fds=[end.fileno() for end in (theirs, cable) if end],
                    start_new_session=True,
                )
            undo.callback(self._qemu.wait)
            undo.callback(self._qemu.kill)

            super().__init__(Channel(ours, self.check))
            self._mount(shares)
            return undo.pop_all()

    def _mount(self, shares: Sequence[Share]) -> None:
        lines = ["umount --lazy /mnt"] + [
            f"{qemu.mount_command(index)} --mkdir {shlex.quote(str(share.target))}"
            for index, share in enumerate(shares[1:], 1)
        ]
        self.script("\n".join(lines), timeout=self._BOOT_TIMEOUT)


@contextlib.contextmanager
def two_guests(first: Driver, second: Driver) -> Iterator[tuple[Guest, Guest]]:
    """Two guests whose eth0 are joined by a Unix socket. See `topology.cable`."""
    one_end, other_end = socket.socketpair()
    with (
        one_end,
        other_end,
        Guest(first, cable=one_end) as one,
        Guest(second, cable=other_end) as other,
    ):
        yield one, other
