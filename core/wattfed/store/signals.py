"""This module shares change notifications, agent presence and rate-limit counts through Redis, if it is configured.

Any of them may be lost. While there is no Redis, listeners poll the tables and each process counts its own requests.
"""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import structlog

from wattfed.config.services import StoreSettings
from wattfed.errors import SettingsError

if TYPE_CHECKING:
    from redis import Redis

log = structlog.get_logger()
PRESENCE_TTL_S = 5
_CHANNEL, _PRESENT = "wattfed:changed", "wattfed:present"
_RETRY_S = 2.0


class Signals:
    def __init__(self, settings: StoreSettings) -> None:
        self._redis: Redis | None = None
        self._retry_at = 0.0
        self._minute, self._counts = 0, Counter[str]()
        self.poll_s = 0.5
        """A listener should poll the tables this often, even if no notification arrives."""
        if settings.redis_url:
            import redis  # Slow to import, and most deployments on one machine have none.

            try:
                self._redis = redis.from_url(
                    settings.redis_url.get_secret_value(),
                    socket_timeout=1,
                    socket_connect_timeout=1,
                    retry=redis.retry.Retry(redis.backoff.NoBackoff(), 1),
                    health_check_interval=30,
                )
            except ValueError as error:
                raise SettingsError("The Redis URL must look like redis://:password@host:6379.") from error
            self.poll_s = 3.0

    @contextmanager
    def _reachable(self) -> Iterator[Redis | None]:
        """Yields the client or None. A Redis error is logged, ends the block, and pauses Redis use so nothing waits."""
        if self._redis is None or time.monotonic() < self._retry_at:
            yield None
            return
        from redis import RedisError

        try:
            yield self._redis
        except RedisError as error:
            self._retry_at = time.monotonic() + _RETRY_S
            log.warning("Redis not reached; carrying on without it", reason=str(error))

    def announce(self) -> None:
        """Notifies listeners that the tables have changed. Call it after the commit."""
        with self._reachable() as redis:
            if redis:
                redis.publish(_CHANNEL, b"")

    @contextmanager
    def listening(self, wake: Callable[[], object]) -> Iterator[None]:
        """Calls `wake` from another thread each time a process calls `announce`."""
        done = threading.Event()

        def listen() -> None:
            while not done.is_set():
                with self._reachable() as redis:
                    if redis:
                        with redis.pubsub() as subscription:
                            subscription.subscribe(_CHANNEL)
                            # The subscription's confirmation also calls `wake`, to catch up on earlier changes.
                            while not done.is_set():
                                if subscription.get_message(timeout=0.5) and not done.is_set():
                                    wake()
                done.wait(_RETRY_S)

        if self._redis:
            threading.Thread(target=listen, name="signals", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def set_present(self, agents: Collection[str]) -> None:
        """Records the connected agents for a few seconds, so that none look connected after the coordinator dies."""
        with self._reachable() as redis:
            if redis:
                redis.set(_PRESENT, json.dumps(list(agents)), ex=PRESENCE_TTL_S)

    def present(self) -> set[str] | None:
        """Returns the connected agents, or None if Redis is unavailable and the caller must ask the database."""
        with self._reachable() as redis:
            if redis:
                return set(json.loads(redis.get(_PRESENT) or "[]"))
        return None

    def count(self, caller: str) -> int:
        """Counts a request, and returns how many this caller has made in the current minute."""
        minute = int(time.time() // 60)
        with self._reachable() as redis:
            if redis:
                key = f"wattfed:requests:{minute}:{caller}"
                both = redis.pipeline()
                both.incr(key)
                both.expire(key, 120)
                return int(both.execute()[0])
        if minute != self._minute:
            self._minute, self._counts = minute, Counter()
        self._counts[caller] += 1
        return self._counts[caller]
