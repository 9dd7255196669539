"""NumPy work on all the cores that its BLAS may use."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
_BLAS_LIMITED = threading.Lock()  # the limit is the whole process's, so one caller at a time sets and restores it


def in_parallel(work: Callable[[T], None], items: Sequence[T]) -> None:
    """Give each thread an item. BLAS alone would spread only the matrix products, and idle between them."""
    if len(items) > 1:
        with _BLAS_LIMITED:
            blas = ThreadpoolController().select(user_api="blas")
            threads = min((library["num_threads"] for library in blas.info()), default=1)
            if 1 < threads <= len(items):
                with blas.limit(limits=1), ThreadPoolExecutor(threads) as pool:
                    list(pool.map(work, items))
                return
    for item in items:
        work(item)
