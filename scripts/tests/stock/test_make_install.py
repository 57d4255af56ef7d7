# SPDX-License-Identifier: GPL-2.0
"""make install and make uninstall, into a root of their own."""

import shutil
import subprocess
from pathlib import Path

import pytest

from rig import Driver, paths

from ..support.documents import example
from .conftest import RELEASE, make, output, refusal, succeed

pytestmark = pytest.mark.usefixtures("built")

MODULES = Path("lib/modules", RELEASE)
OURS = MODULES / "updates/rdma-rxe/rdma_rxe.ko"
THEIRS = MODULES / "kernel/rdma_rxe.ko"


@pytest.fixture
def root(tmp_path: Path) -> Path:
    """A system whose one module is the C driver."""
    root = tmp_path / "root"
    (root / THEIRS).parent.mkdir(parents=True)
    shutil.copy(Driver.C.file, root / THEIRS)
    (root / MODULES / "modules.order").write_text("kernel/rdma_rxe.ko\n")
    for file in paths.KERNEL.glob("modules.builtin*"):
        shutil.copy(file, root / MODULES)
    output("depmod", "-b", root, RELEASE)
    return root


def contents(root: Path) -> dict[Path, bytes | bool]:
    return {file: file.is_file() and file.read_bytes() for file in root.rglob("*")}


def autoloaded(root: Path) -> Path:
    """What ``rdma link add`` would load."""
    found = output("modinfo", "-b", root, "-k", RELEASE, "-n", "rdma-link-rxe")
    return Path(found).relative_to(root)


def test_install_and_uninstall(root: Path) -> None:
    before = contents(root)
    succeed("install", f"DESTDIR={root}")
    assert autoloaded(root) == OURS
    assert {file.relative_to(root) for file in root.rglob("*.ko")} == {OURS, THEIRS}
    assert ".debug_info" not in output("readelf", "-SW", root / OURS)

    succeed("uninstall", f"DESTDIR={root}")
    assert autoloaded(root) == THEIRS
    assert contents(root) == before
    assert "nothing" in succeed("uninstall", f"DESTDIR={root}")


def test_the_preload_library(tmp_path: Path) -> None:
    library = tmp_path / "usr/local/lib/libsdp-preload.so"
    succeed("preload", "install-preload", f"DESTDIR={tmp_path}")
    assert output("nm", "-Dj", "--defined-only", library) == "socket"
    succeed("uninstall-preload", f"DESTDIR={tmp_path}")
    assert not library.exists()


def test_staging_for_a_package(tmp_path: Path) -> None:
    succeed("install", f"DESTDIR={tmp_path}")
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [tmp_path / OURS]


@pytest.mark.parametrize("upgrade", [False, True], ids=["first", "upgrade"])
def test_failure_changes_nothing(root: Path, tmp_path: Path, upgrade: bool) -> None:
    if upgrade:
        succeed("install", f"DESTDIR={root}")
        with (root / OURS).open("ab") as earlier:
            earlier.write(b"an earlier build")
    before = contents(root)
    (tmp_path / "depmod").symlink_to("/usr/bin/false")
    message = refusal("install", f"DESTDIR={root}", PATH=f"{tmp_path}:/usr/bin")
    assert "as they were" in message
    assert contents(root) == before


def test_module_that_was_not_built(root: Path) -> None:
    before = contents(root)
    message = refusal("install", f"DESTDIR={root}", "MODULES=rdma_rxe ib_cm")
    assert "ib_cm.ko has not been built" in message
    assert "MODULES='rdma_rxe ib_cm'" in message
    assert contents(root) == before


def test_module_for_another_kernel(root: Path) -> None:
    message = refusal("install", f"DESTDIR={root}", "KDIR=/lib/modules/7.3.999/build")
    assert f"is for Linux {RELEASE}, not 7.3.999" in message


def test_package_is_in_the_way(root: Path) -> None:
    (root / MODULES / "updates/dkms").mkdir(parents=True)
    (root / MODULES / "updates/dkms/rdma_rxe.ko.xz").touch()
    assert "apt remove rdma-rxe-dkms" in refusal("install", f"DESTDIR={root}")


def test_signing(root: Path, tmp_path: Path) -> None:
    keys = (f"SIGN_KEY={tmp_path}/mok.key", f"SIGN_CERT={tmp_path}/mok.der")
    before = contents(root)
    assert "could not be signed" in make("install", f"DESTDIR={root}", *keys).stderr
    assert contents(root) == before

    recipe = example("Documentation/installing.md", "openssl req").split("sudo")[0]
    subprocess.run(["sh", "-ec", recipe], cwd=tmp_path, check=True, capture_output=True)
    succeed("install", f"DESTDIR={root}", *keys)
    assert output("modinfo", "-F", "signer", root / OURS) == "rdma-rxe"
