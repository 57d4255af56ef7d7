# SPDX-License-Identifier: GPL-2.0
"""The drivers that a guest can run, and the module tree that holds one of them."""

import contextlib
import enum
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from . import kernels, paths
from .errors import RigError

_SOFTWARE_DRIVERS = Path("drivers/infiniband/sw")
_CM = Path("drivers/infiniband/core/ib_cm.ko")


class Driver(enum.StrEnum):
    """A software RDMA driver."""

    OURS = "ours"
    C = "c"
    SIW = "siw"

    @staticmethod
    def available() -> list["Driver"]:
        """Those that the guests' kernel can run."""
        return [driver for driver in Driver if driver is not Driver.SIW or kernels.CHOSEN.has_siw]

    @property
    def link_type(self) -> str:
        """The type that ``rdma link add`` takes."""
        return "siw" if self is Driver.SIW else "rxe"

    @property
    def module(self) -> str:
        """The name that ``modprobe`` takes."""
        return "siw" if self is Driver.SIW else "rdma_rxe"

    @property
    def place(self) -> Path:
        """Where the kernel's tree has the module."""
        return _SOFTWARE_DRIVERS / self.link_type / f"{self.module}.ko"

    @property
    def file(self) -> Path:
        """The module as it was built."""
        return paths.MODULE if self is Driver.OURS else paths.KERNEL / self.place


class Cm(enum.StrEnum):
    """A connection manager."""

    OURS = "ours"
    C = "c"
    #: Ours, made to send its REPs on the main agent.
    ONE_AGENT = "one-agent"

    @staticmethod
    def usual(driver: Driver | None) -> "Cm":
        """The one that ``RXE_CM`` names, or else ours with our driver and the C one with others."""
        if name := os.environ.get("RXE_CM"):
            if name not in Cm:
                raise RigError(f"RXE_CM must be one of {', '.join(Cm)}")
            return Cm(name)
        missing = paths.PREBUILT and not Cm.OURS.file.is_file()
        return Cm.OURS if driver is Driver.OURS and not missing else Cm.C

    @property
    def module(self) -> str:
        """Its name once it is loaded."""
        return "ib_cm_one_agent" if self is Cm.ONE_AGENT else "ib_cm"

    @property
    def file(self) -> Path:
        """The module as it was built."""
        return paths.KERNEL / _CM if self is Cm.C else paths.MODULE.with_name(f"{self.module}.ko")


class ModuleTree:
    """A guest's /lib/modules: the kernel's modules, with one software driver at most."""

    def __init__(self, folder: Path) -> None:
        self._base = folder
        self._release = (paths.KERNEL / "include/config/kernel.release").read_text().strip()
        self.top = folder / "lib/modules"
        self._tree = self.top / self._release
        #: The tree's own copy of the connection manager.
        self.cm_file = self._tree / "kernel" / _CM

        self._tree.mkdir(parents=True)
        for name in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
            shutil.copy(paths.KERNEL / name, self._tree)
        for line in (paths.KERNEL / "modules.order").read_text().splitlines():
            module = Path(line).with_suffix(".ko")
            if not module.is_relative_to(_SOFTWARE_DRIVERS):
                link = self._tree / "kernel" / module
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(paths.KERNEL / module)

    def file(self, driver: Driver) -> Path:
        """The tree's own copy of the driver, which a later build does not change."""
        return self._tree / "kernel" / driver.place

    def install(self, driver: Driver | None) -> None:
        """Makes `driver` the only one that ``modprobe`` can find."""
        for other in Driver:
            self.file(other).unlink(missing_ok=True)
        if driver:
            if not driver.file.is_file():
                raise RigError(f"{driver.file} has not been built")
            self.file(driver).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(driver.file, self.file(driver))
        self._index()

    def install_cm(self, cm: Cm) -> None:
        """Makes `cm` the one that ``modprobe`` finds."""
        if not cm.file.is_file():
            raise RigError(f"{cm.file} has not been built")
        self.cm_file.unlink()
        shutil.copy(cm.file, self.cm_file)
        self._index()

    @contextlib.contextmanager
    def holding(self, module: Path) -> Iterator[None]:
        """Lets ``modprobe`` find one more module."""
        copy = Path(shutil.copy(module, self._tree))
        self._index()
        try:
            yield
        finally:
            copy.unlink()
            self._index()

    def _index(self) -> None:
        subprocess.run(["depmod", "-b", self._base, self._release], check=True)

    def version(self, driver: Driver) -> str:
        """The version that the installed driver declares, if any."""
        command = ["modinfo", "-F", "version", str(self.file(driver))]
        return subprocess.check_output(command, text=True).strip()
