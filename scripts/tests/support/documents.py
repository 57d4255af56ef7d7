# SPDX-License-Identifier: GPL-2.0
"""Takes examples from the documents, so that what a user reads is what is tested."""

import re

from rig import paths


def example(document: str, text: str) -> str:
    """The one block of code that holds `text`."""
    page = (paths.PROJECT / document).read_text()
    blocks = re.findall(r"^```\w*\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    (block,) = (block for block in blocks if text in block)
    return block
