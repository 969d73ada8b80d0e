"""Returning freed heap memory to the operating system."""

import ctypes


def release_freed_memory() -> None:
    """Call the `malloc_trim` of glibc. Other C libraries release free pages automatically."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
