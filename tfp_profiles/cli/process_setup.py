"""Speeds up the process of a command. It changes global state, so the Python API does not use it."""

import ctypes
import gc
import importlib
import platform
import sys

_KERAS_MODULES = ("keras", "tf_keras")
# M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD of glibc's malloc.h.
_BYTES_BY_MALLOC_PARAMETER = {-1: 256 * 2**20, -2: 64 * 2**20, -3: 32 * 2**20}


def import_tensorflow_for_inference() -> None:
    """Imports TensorFlow in half the usual time."""
    if "tensorflow" in sys.modules:
        return
    # TensorFlow loads Keras if it is installed, and with it SciPy's signal processing and Matplotlib.
    blocked_names = [name for name in _KERAS_MODULES if name not in sys.modules]
    sys.modules.update(dict.fromkeys(blocked_names))  # type: ignore[arg-type]
    gc.disable()
    try:
        importlib.import_module("tensorflow")
    except ImportError as error:
        if "failed to map segment" in str(error):  # The loader's message when address space runs out.
            raise MemoryError from None
        raise
    finally:
        for name in blocked_names:
            del sys.modules[name]
        # The imported objects live until exit, so later collections, the final one included, skip them.
        gc.freeze()
        gc.enable()


def retain_freed_memory() -> None:
    """Makes glibc reuse large buffers. By default it unmaps them, and each request or step pays for the page faults."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, byte_count in _BYTES_BY_MALLOC_PARAMETER.items():
            ctypes.CDLL(None).mallopt(parameter, byte_count)
