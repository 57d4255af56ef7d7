# SPDX-License-Identifier: GPL-2.0
"""What can go wrong."""


class RigError(Exception):
    """The base of the rig's errors."""

    def report(self) -> str:
        """The message, with the notes that were added on the way up."""
        return "\n".join([str(self), *getattr(self, "__notes__", [])])


class KernelError(RigError):
    """A guest died, or its kernel reported a warning, an oops or a stall."""


class CommandError(RigError):
    """A command ended with a status other than zero."""


class CommandTimeout(RigError):
    """A command did not get as far as it should have in the time allowed."""
