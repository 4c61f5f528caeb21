"""Notices when this process is suspended, or gets no time."""

import threading
import time

_BEAT_SECONDS, _LEAST_STALL_SECONDS = 0.25, 1


class StallDetector:
    """Measures the stalls from its making until it is closed."""

    def __init__(self) -> None:
        self._last, self._stalls = time.monotonic(), list[float]()
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    def stalls(self) -> list[float]:
        """Return the seconds that each stall so far has lasted."""
        with self._lock:
            earlier, self._last = self._last, time.monotonic()
            if self._last - earlier > _LEAST_STALL_SECONDS:
                self._stalls.append(self._last - earlier)
            return list(self._stalls)

    def close(self) -> None:
        self._closed.set()

    def _beat(self) -> None:
        while not self._closed.wait(_BEAT_SECONDS):
            self.stalls()
