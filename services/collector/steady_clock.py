"""A wall clock that ignores steps of the system clock until they are confirmed.

A watermark never decreases, so following a forward step would make every post late until real time
caught up. Following a backward step would reject every post as dated in the future.
"""

import logging
import threading
import time
from collections.abc import Callable

from hubbub.times import MINUTE

MAX_DRIFT_SECONDS = 2.0  # between two readings; a larger change is a step
CONFIRMATION_SECONDS = 10 * MINUTE

log = logging.getLogger(__name__)


class SteadyClock:
    """Adopts a step once it has lasted `confirmation_seconds` with no post to contradict it."""

    def __init__(
        self,
        get_system_time: Callable[[], float] = time.time,
        get_monotonic_time: Callable[[], float] = time.monotonic,
        confirmation_seconds: float = CONFIRMATION_SECONDS,
    ) -> None:
        self._confirmation_seconds = confirmation_seconds
        self._get_system_time, self._get_monotonic_time = get_system_time, get_monotonic_time
        self._offset = get_system_time() - get_monotonic_time()
        self._step_seconds = 0.0  # the unconfirmed step, or 0
        self._step_time = 0.0  # monotonic time since which nothing has contradicted the step
        self._lock = threading.Lock()

    def get_time(self) -> float:
        with self._lock:
            monotonic_time = self._get_monotonic_time()
            step_seconds = self._get_system_time() - monotonic_time - self._offset
            is_step = abs(step_seconds) > MAX_DRIFT_SECONDS
            if is_step and abs(step_seconds - self._step_seconds) > MAX_DRIFT_SECONDS:
                log.warning("the system clock stepped", extra={"seconds": round(step_seconds)})
                self._step_seconds, self._step_time = step_seconds, monotonic_time
            elif not is_step or monotonic_time - self._step_time >= self._confirmation_seconds:
                self._offset += step_seconds
                self._step_seconds = 0.0
            return monotonic_time + self._offset

    def record_post_time(self, post_time: float) -> None:
        """Restart the confirmation period if `post_time` is current by this clock alone."""
        distance = abs(post_time - self.get_time())
        if distance < min(self._confirmation_seconds, abs(self._step_seconds) / 2):
            self._step_time = self._get_monotonic_time()


CLOCK = SteadyClock()
