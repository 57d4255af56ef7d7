# SPDX-License-Identifier: GPL-2.0
"""What make says of a kernel or a toolchain that will not do."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from .conftest import HEADERS, PATH_WITH_RUSTUP, RELEASE, make, refusal

CONFIG = "include/config/auto.conf"
PACKAGE = "include/generated/package.h"
UTS_RELEASE = "include/generated/utsrelease.h"


@pytest.fixture
def kdir(tmp_path: Path) -> Iterator[Path]:
    """As much of Debian's headers as the checks read, with an empty cache beside it."""
    for name in (CONFIG, PACKAGE, UTS_RELEASE):
        (tmp_path / "linux" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(HEADERS / name, tmp_path / "linux" / name)
    yield tmp_path / "linux"
    assert not list(tmp_path.glob("metadata/*/"))


def places(kdir: Path) -> tuple[str, str]:
    return f"KDIR={kdir}", f"RXE_CACHE={kdir.parent}"


def change(file: Path, pattern: str, replacement: str) -> None:
    text, count = re.subn(pattern, replacement, file.read_text(), flags=re.MULTILINE)
    assert count == 1
    file.write_text(text)


@pytest.mark.parametrize("release", ["6.12.48+deb13-amd64", "7.30.1", "7.4.0"])
def test_unsupported_kernel(release: str) -> None:
    message = refusal(f"KDIR=/lib/modules/{release}/build")
    assert f"Linux {release} is not supported" in message
    assert "apt install -t trixie-backports linux-image-amd64" in message


def test_no_headers() -> None:
    assert "apt install linux-headers-7.3.999-x\n" in refusal("KDIR=/lib/modules/7.3.999-x/build")


def test_not_a_kernel(tmp_path: Path) -> None:
    assert "is not a kernel tree" in refusal(f"KDIR={tmp_path}")


@pytest.mark.parametrize("option", ["RUST", "IPV6", "INFINIBAND_USER_ACCESS"])
def test_missing_option(kdir: Path, option: str) -> None:
    change(kdir / CONFIG, f"^CONFIG_{option}=.\n", "")
    assert f"built without CONFIG_{option}.\n  Use a kernel that has it" in refusal(*places(kdir))


@pytest.mark.parametrize(("module", "option"), [("rdma_rxe", "RDMA_RXE"), ("ib_cm", "INFINIBAND")])
def test_built_in(kdir: Path, module: str, option: str) -> None:
    change(kdir / CONFIG, f"^CONFIG_{option}=m", f"CONFIG_{option}=y")
    assert f"with CONFIG_{option}=m" in refusal(*places(kdir), f"MODULES={module}")


@pytest.mark.parametrize("tool", ["rustc", "bindgen"])
def test_kernel_built_with_another_tool(kdir: Path, tool: str) -> None:
    change(kdir / CONFIG, f"(?<=^CONFIG_{tool.upper()}_VERSION_TEXT=).*", f"{tool} 9.9.9")
    message = refusal(*places(kdir))
    assert re.search(rf"built it, {tool} 9\.9\.9, but \S+ is {tool} \d", message)
    assert f"apt install {tool}/trixie" in message


def test_another_rustc_hides_the_right_one(kdir: Path) -> None:
    (kdir / PACKAGE).unlink()
    message = refusal(*places(kdir), PATH=PATH_WITH_RUSTUP)
    assert "but rustc is rustc 1." in message
    assert "make RUSTC=/usr/bin/rustc" in message


def test_no_rust_source(kdir: Path) -> None:
    assert "apt install rust-src" in refusal(*places(kdir), f"RUST_LIB_SRC={kdir}")


def test_source_of_another_version(kdir: Path) -> None:
    change(kdir / PACKAGE, r'Debian .*"', 'Debian 7.3.999-1"')
    message = refusal(*places(kdir))
    assert f"own version, 7.3.999-1, but that package is {RELEASE.split('+')[0]}-" in message
    assert "apt install linux-source-7.3=7.3.999-1" in message


def test_no_metadata_outside_debian(kdir: Path) -> None:
    (kdir / PACKAGE).unlink()
    assert "lacks the kernel's Rust metadata" in refusal(*places(kdir))


def test_failed_preparation_leaves_no_cache(kdir: Path) -> None:
    (kdir.parent / "xz").symlink_to("/usr/bin/false")
    result = make(*places(kdir), PATH=f"{kdir.parent}:/usr/bin")
    assert result.returncode
    assert "preparing the Rust metadata" in result.stderr


def test_unknown_module() -> None:
    result = make("MODULES=rdma_rxe_kunit")
    assert result.returncode
    assert "MODULES takes one or more of: rdma_rxe ib_cm" in result.stderr
