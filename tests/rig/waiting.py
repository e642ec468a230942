"""Waiting on a condition instead of sleeping."""

import time
from collections.abc import Callable


def wait_for[T](condition: Callable[[], T | None], what: str = "the condition", timeout: float = 60) -> T:
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result
