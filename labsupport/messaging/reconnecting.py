"""A channel in confirm mode that comes back after it is closed or its connection is lost."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pika
from pika.exceptions import ConnectionWrongStateError


def backoff(failures: int, first: float = 0.05, longest: float = 2.0) -> float:
    """Doubles with each failure. The jitter keeps many clients from coming back in step."""
    return min(first * 2.0 ** min(failures, 30), longest) * random.uniform(0.75, 1)


def parameters_of(url: str) -> pika.URLParameters:
    try:
        return pika.URLParameters(url)
    except ValueError:  # Its message may quote the password.
        raise ValueError(
            "The URL should look like amqp://USER:PASSWORD@HOST:5672/VHOST, with any / ? # or % "
            "in the password escaped."
        ) from None


def rotation(urls: str | Sequence[str]) -> tuple[Iterator[pika.URLParameters], int]:
    """The nodes to try, round and round, and how many there are."""
    nodes = [parameters_of(url) for url in ([urls] if isinstance(urls, str) else urls)]
    if not nodes:
        raise ValueError("Give at least one broker URL.")
    return itertools.cycle(nodes), len(nodes)


class ReconnectingChannel:
    """Every method, and each callback, runs on the thread of `ioloop`."""

    def __init__(
        self,
        urls: str | Sequence[str],
        ioloop: Any,
        timeout: float,
        on_ready: Callable[[Any], None],
        on_lost: Callable[[BaseException], None],
    ) -> None:
        self._nodes, self.node_count = rotation(urls)
        self._ioloop, self._timeout = ioloop, timeout
        self._on_ready, self._on_lost = on_ready, on_lost
        self._connection: Any = None
        self._failures = 0
        self._closing = False
        self.blocked = ""
        """Why the broker has stopped reading from this connection, if it has."""

    def connect(self) -> None:
        if self._closing:
            return
        parameters = next(self._nodes)
        parameters.blocked_connection_timeout = parameters.blocked_connection_timeout or (
            self._timeout
        )
        parameters.stack_timeout = min(parameters.stack_timeout or 5, 5)
        self.blocked = ""
        connection: Any = pika.SelectConnection(
            parameters, self._open_channel, self._lost, self._lost, custom_ioloop=self._ioloop
        )
        connection.add_on_connection_blocked_callback(self._note_blocking)
        connection.add_on_connection_unblocked_callback(self._note_blocking)
        self._connection = connection

    def drop(self, reason: BaseException) -> None:
        """Give up on this connection without waiting for it to close, and make a new one."""
        if connection := self._connection:
            self._lost(connection, reason)
            with contextlib.suppress(ConnectionWrongStateError):
                connection.close()

    def close(self) -> None:
        """Close, and stop the loop. A blocked broker never answers, so the wait is short."""
        self._closing = True
        self._ioloop.call_later(2 if self._connection else 0, self._ioloop.stop)
        if self._connection:
            with contextlib.suppress(ConnectionWrongStateError):
                self._connection.close()

    def _open_channel(self, connection: Any) -> None:
        def ready(channel: Any) -> None:
            self._failures = 0
            self._on_ready(channel)

        def closed(_channel: Any, reason: BaseException) -> None:
            if connection is self._connection and connection.is_open:
                self._on_lost(reason)
                self._ioloop.call_later(0, lambda: self._open_channel(connection))

        if connection is self._connection and connection.is_open:
            connection.channel(on_open_callback=ready).add_on_close_callback(closed)

    def _lost(self, connection: Any, reason: BaseException) -> None:
        if connection is not self._connection:
            return
        self._connection = None
        if self._closing:
            self._ioloop.stop()
            return
        self._on_lost(reason)
        self._ioloop.call_later(backoff(self._failures // self.node_count), self.connect)
        self._failures += 1

    def _note_blocking(self, connection: Any, frame: Any) -> None:
        if connection is self._connection:
            self.blocked = getattr(frame.method, "reason", "")
