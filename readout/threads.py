"""Work that releases Python's lock, spread over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")

# Each thread holds an item and its workings, so this bounds memory on a machine of many cores.
MOST_THREADS = 8


def parallel_map(function: Callable[[Item], Made], items: Iterable[Item], most: int = MOST_THREADS) -> Iterator[Made]:
    """As `map`. Unlike an executor's own, it reads only one item a thread ahead of the results."""
    threads, running = min(os.cpu_count() or 1, most), deque[Future[Made]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (it.result() for it in running)
