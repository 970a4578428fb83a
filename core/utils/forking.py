"""Native objects in a forked child, which has none of its parent's threads."""

import ctypes
import os
from collections.abc import Callable


def register_after_fork(callback: Callable[[], object]) -> None:
    """Call `callback` in every child that this process forks. Windows has no fork, so there this does nothing."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)


def leak_reference(native_object: object) -> None:
    """Keep the destructor of `native_object` from running, even at interpreter shutdown.

    The destructor of a thread pool joins its threads, which hangs or segfaults in a forked child. A global reference
    is not enough, because shutdown clears module globals.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(native_object))
