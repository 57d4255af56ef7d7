# SPDX-License-Identifier: GPL-2.0
"""Another compiler and another architecture. See ``scripts/setup/ports.sh``."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from rig import RigError, kernels, paths
from rig.console import Console

from .suites import record_kunit
from .tally import FOLDER, Tally, run_and_keep

_ARM64 = paths.CACHE / "kernel-arm64"


def _build(tally: Tally, kernel: Path, *arguments: str) -> Path:
    """Builds every module afresh, so that no warning is missed, and returns their folder."""
    output = FOLDER / kernel.name
    shutil.rmtree(output, ignore_errors=True)
    places = ("-C", str(kernel), f"M={paths.PROJECT}", f"MO={output}")
    make = ("make", "-s", f"-j{os.process_cpu_count()}", *places, "TEST_MODULES=y", *arguments)
    status, messages = run_and_keep("sh", "-c", '"$@" 2>&1', "-", *make)
    if status:
        raise RigError(f"the modules do not build for {kernel.name}")
    tally.record(f"the build for {kernel.name} gives no warning", not messages)
    return output


def newest_rustc(tally: Tally) -> None:
    """Compiles the modules. Their kernel is only prepared, so there is nothing to link against."""
    rustc = paths.CACHE / "rustc-newest/rustc"
    subprocess.run([rustc, "--version"], check=True)
    output = _build(tally, paths.CACHE / "kernel-newest", f"RUSTC={rustc}", "./")
    tally.record("the driver was compiled and checked", (output / "rdma_rxe.checked").exists())


def _initramfs(modules: Path) -> Path:
    """The arm64 programs, followed by our modules and the rest of the kernel's."""
    top = modules / "initramfs"
    release = (_ARM64 / "include/config/kernel.release").read_text().strip()
    tree = top / "usr/lib/modules" / release
    tree.mkdir(parents=True)
    theirs = [_ARM64 / name for name in (_ARM64 / "modules.order").read_text().split()]
    ours = [modules / name for name in ("rdma_rxe", "rdma_rxe_kunit", "ib_cm")]
    for file in (*theirs, *ours):
        shutil.copy(file.with_suffix(".ko"), tree)
    for file in (_ARM64 / "modules.order", *_ARM64.glob("modules.builtin*")):
        shutil.copy(file, tree)
    subprocess.run(["depmod", "-b", top / "usr", release], check=True)
    shutil.copy(Path(__file__).with_name("arm64-init"), top / "init")

    added = subprocess.check_output("find . | cpio --quiet -o -H newc", shell=True, cwd=top)
    initrd = modules / "initrd"
    initrd.write_bytes((_ARM64 / "initrd").read_bytes() + added)
    return initrd


def arm64(tally: Tally) -> None:
    """Builds the modules for arm64, and runs KUnit and rping in an emulated guest."""
    modules = _build(tally, _ARM64, "ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-", "modules")
    console = Console(modules / "console")
    tally.check(
        "the arm64 guest ends",
        *("timeout", "900", "qemu-system-aarch64", "-nodefaults", "-no-user-config", "-no-reboot"),
        *("-M", "virt", "-cpu", "cortex-a72", "-smp", "2", "-m", "1024"),
        *("-display", "none", "-nic", "none", "-serial", f"file:{console.path}"),
        *("-kernel", _ARM64 / "arch/arm64/boot/Image", "-initrd", _initramfs(modules)),
        *("-append", f"console=ttyAMA0 oops=panic panic=-1 {kernels.KUNIT}"),
    )
    log = console.text().partition("Run /init")[2] or console.text()
    print(log)
    record_kunit(tally, log)
    tally.record("our modules ran", bool(re.search(r"aarch64 runs rdma_rxe \S+ and ib_cm \S", log)))
    tally.record("rping", log.count("ping data: rdma-ping-") == 10)
    tally.record("the driver unloads", "\nunloaded\n" in log)
    tally.record("the kernel reports no trouble", not console.new_trouble())
