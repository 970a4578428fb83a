"""A rate limit on failed logins."""

import math
from collections import deque
from time import monotonic

WINDOW_SECONDS = 60
MAX_FAILURES_PER_ADDRESS = 10
MAX_FAILURES_TOTAL = 100


class LoginLimiter:
    """Counts failed logins in a sliding window. It is not thread-safe, so only the event loop may call it.

    The total limit covers a client that changes its address. Addresses that have logged in are exempt from it, so that
    guesses from elsewhere cannot lock them out.
    """

    def __init__(self) -> None:
        self._failures: deque[tuple[float, str]] = deque()
        self._authenticated_addresses: set[str] = set()

    def get_retry_seconds(self, address: str) -> int:
        """Return how long `address` must wait before its next attempt, or 0 if it need not wait."""
        window_start = monotonic() - WINDOW_SECONDS
        while self._failures and self._failures[0][0] <= window_start:
            self._failures.popleft()
        failure_times = [time for time, source in self._failures if source == address]
        if len(failure_times) >= MAX_FAILURES_PER_ADDRESS:
            return math.ceil(failure_times[0] - window_start)
        if len(self._failures) >= MAX_FAILURES_TOTAL and address not in self._authenticated_addresses:
            return math.ceil(self._failures[0][0] - window_start)
        return 0

    def record_attempt(self, address: str, succeeded: bool) -> None:
        """Record a login attempt. A success clears no failures, since several clients may share `address`."""
        if succeeded:
            self._authenticated_addresses.add(address)
        else:
            self._failures.append((monotonic(), address))
