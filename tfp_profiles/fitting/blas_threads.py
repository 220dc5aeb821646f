"""Limits BLAS to one thread during a fit.

The matrices are too small to gain from more, and idle BLAS threads busy-wait on the cores that the model needs.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator

import threadpoolctl

_lock, _limit, _active_count = threading.Lock(), contextlib.ExitStack(), 0
# Creating one scans the loaded libraries, which takes milliseconds.
_get_controller = functools.cache(threadpoolctl.ThreadpoolController)


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """The limit is process-wide, so the last of concurrent fits restores the caller's setting."""
    global _active_count
    with _lock:
        if not _active_count:
            _limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if not _active_count:
                _limit.close()
