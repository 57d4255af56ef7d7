# SPDX-License-Identifier: GPL-2.0
"""The kernels that guests can run. ``RXE_KERNEL`` chooses one for the whole process."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Kernel:
    """A kernel that ``scripts/setup/run`` puts in the cache, as ``kernel-<name>``."""

    name: str
    #: What Kbuild needs in order to build modules for it.
    make_arguments: tuple[str, ...] = ()
    boot_options: str = ""
    #: Every time-out is multiplied by this.
    patience: int = 1
    #: Whether it has kmemleak.
    finds_leaks: bool = False
    has_siw: bool = True


#: The boot options under which loading a KUnit module runs its tests.
KUNIT = "kunit.enable=1 kunit.autorun=1"

#: Debian's own, which takes no building.
STOCK = Kernel("stock", has_siw=False)
FAST = Kernel("fast")
DEBUG = Kernel(
    "debug",
    make_arguments=("LLVM=1",),
    boot_options="kasan_multi_shot watchdog_thresh=60 rcupdate.rcu_cpu_stall_timeout=120"
    " nvme_core.io_timeout=180 nvme_core.admin_timeout=360"
    " sysctl.net.core.netdev_unregister_timeout_secs=300"
    f" sysctl.kernel.hung_task_timeout_secs=300 {KUNIT}",
    patience=6,
    finds_leaks=True,
)

_BY_NAME = {kernel.name: kernel for kernel in (STOCK, FAST, DEBUG)}
CHOSEN = _BY_NAME[os.environ.get("RXE_KERNEL") or "fast"]
