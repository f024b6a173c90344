"""Waiting on a condition instead of on the clock."""

import time

# Only a failing test waits this long, so it is generous enough for a loaded machine.
PATIENCE_S = 60


def wait_until(condition, what, timeout_s=PATIENCE_S):
    """Calls `condition` until it returns something true, and returns that.

    `what` completes "timed out waiting for ..."; it may be a function, to describe the state at that moment.
    """
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out after {timeout_s} s waiting for {what() if callable(what) else what}")
        time.sleep(0.01)
    return result
