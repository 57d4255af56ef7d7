# SPDX-License-Identifier: GPL-2.0
"""Runs the cases of one file that match a pattern, over each of the protocols."""

import contextlib
import fnmatch
import importlib
import sys
import traceback

from .net import Net

file, pattern, protocols, *places = sys.argv[1:]
module = importlib.import_module(f".{file}", __package__)
names = fnmatch.filter(vars(module), f"case_{pattern}")
failed = not names
for name in names:
    for protocol in protocols.split(","):
        print(name, "over", protocol, flush=True)
        try:
            with contextlib.ExitStack() as undo:
                getattr(module, name)(Net(undo, protocol == "sdp", *places))
        except Exception:
            traceback.print_exc(file=sys.stdout)
            failed = True
sys.exit(failed)
