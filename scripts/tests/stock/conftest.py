# SPDX-License-Identifier: GPL-2.0
"""A user's checkout, built for Debian's kernel."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from rig import paths

RELEASE = (paths.KERNEL / "include/config/kernel.release").read_text().strip()
HEADERS = Path("/lib/modules", RELEASE, "build")
CACHE = f"{paths.KERNEL}.cache"
#: In a folder that guests can see.
CHECKOUT = paths.OUT / "checkout"
#: As a user has it, whose newer rustc hides Debian's.
PATH_WITH_RUSTUP = "/run/rust/bin:/usr/sbin:/usr/bin"


def make(*arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
    """Runs make in the checkout, with the metadata that the set-up has cached."""
    cache = f"RXE_CACHE={CACHE}"
    command = ["make", "-s", "-j2", "-C", CHECKOUT, f"KDIR={HEADERS}", cache, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def succeed(*arguments: object, **variables: str) -> str:
    """Runs make, which must succeed, and returns its messages."""
    result = make(*arguments, **variables)
    assert result.returncode == 0, result.stderr
    return result.stderr


def refusal(*arguments: object, **variables: str) -> str:
    """Runs make, which must fail with one message, and returns that."""
    result = make(*arguments, **variables)
    assert result.returncode
    cause, *cure, _makes_own = result.stderr.splitlines()
    assert cause.startswith("rdma-rxe: "), result.stderr
    assert all(line.startswith("  ") for line in cure), result.stderr
    return result.stderr


def output(*command: object) -> str:
    """What a command prints."""
    return subprocess.check_output(list(map(str, command)), text=True).strip()


@pytest.fixture(scope="package", autouse=True)
def _checkout() -> None:
    shutil.rmtree(CHECKOUT, ignore_errors=True)
    not_source = shutil.ignore_patterns(".git", "build", "target", paths.OUT.name, paths.CACHE.name)
    shutil.copytree(paths.PROJECT, CHECKOUT, symlinks=True, ignore=not_source)


@pytest.fixture(scope="package")
def built() -> Path:
    """The driver as a plain make builds it, which must be alone and give no warning."""
    assert succeed(PATH=PATH_WITH_RUSTUP) == ""
    assert [file.name for file in CHECKOUT.glob("build/*.ko")] == ["rdma_rxe.ko"]
    assert not list(CHECKOUT.glob("build/rust/cm/*.o"))
    return CHECKOUT / "build/rdma_rxe.ko"
