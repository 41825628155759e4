"""A channel that comes back after it is closed or its connection is lost."""

import contextlib
import itertools
import random
from collections.abc import Callable, Sequence
from typing import Any

import pika
from pika.exceptions import ConnectionWrongStateError

from .connection import Connection
from .io_thread import IOThread
from .logs import LOGGER, Throttle
from .urls import BrokerUrl

CONNECT_SECONDS = 5
SET_UP_SECONDS = 10
CLOSE_SECONDS = 2


def backoff(failures: int, first: float = 0.05, longest: float = 2.0) -> float:
    """Doubles with each failure. The jitter keeps many clients from coming back in step."""
    return min(first * 2.0 ** min(failures, 30), longest) * random.uniform(0.75, 1)


def parameters_for(node: BrokerUrl, name: str) -> pika.URLParameters:
    """The management UI shows the name, unless the URL gives another."""
    parameters = pika.URLParameters(node.url)
    parameters.client_properties = {"connection_name": name, **(parameters.client_properties or {})}
    parameters.stack_timeout = min(parameters.stack_timeout or CONNECT_SECONDS, CONNECT_SECONDS)
    return parameters


def cannot_connect(role: str, reason: str) -> ConnectionError:
    return ConnectionError(
        f"Could not connect for the {role}: {reason}. Check that the broker is running, and the "
        "URL's host, port, login and vhost."
    )


class ReconnectingChannel:
    """Calls `set_up` with each new channel, which calls `mark_ready` once it can be used.

    Any thread may read the attributes and call `await_first`. The rest runs on the I/O thread.
    """

    def __init__(
        self,
        io: IOThread,
        nodes: Sequence[BrokerUrl],
        role: str,
        set_up: Callable[[Any], None],
        on_lost: Callable[[BaseException], None],
    ) -> None:
        self.channel: Any = None
        """None unless it is ready."""
        self.blocked = ""
        """Why the broker has stopped reading from this connection, if it has."""
        self.last_loss = "not connected yet"
        self.reconnects = 0
        self._io, self._role, self._set_up, self._on_lost = io, role, set_up, on_lost
        self._nodes, self._node_count = itertools.cycle(nodes), len(nodes)
        self._node = nodes[0]
        self._connection: Any = None
        self._unclosed: set[Connection] = set()
        self._was_ready = False
        self._failures = 0
        self._on_closed: Callable[[], None] | None = None
        self._throttle = Throttle()
        io.closers.append(self._close)
        io.call(self._connect)

    def await_first(self, timeout: float | None = None) -> bool:
        """Wait until a channel has been ready, or each node has failed once, and say which."""
        longest = (CONNECT_SECONDS + SET_UP_SECONDS) * self._node_count + 1
        self._io.wait_until(
            lambda: self._was_ready or self._failures >= self._node_count, timeout or longest
        )
        return self._was_ready

    def require_first(self) -> None:
        """A wrong URL should fail now, and not turn into an endless series of reconnections."""
        if not self.await_first():
            raise cannot_connect(self._role, self.last_loss)

    def mark_ready(self, channel: Any) -> None:
        if not (channel.is_open and channel.connection is self._connection):
            return
        if self._was_ready and self._failures:
            self.reconnects += 1
            LOGGER.info("The %s is connected again, to %s.", self._role, self._node.endpoint)
        self.channel, self._was_ready, self._failures = channel, True, 0
        self._io.notify()

    def drop(self, reason: BaseException) -> None:
        """Give up on this connection without waiting for it to close, and try the next node."""
        if not self._connection:
            return
        self._let_go()
        self._lose(reason, "connection")
        self._io.loop.call_later(backoff(self._failures // self._node_count), self._connect)
        self._failures += 1
        self._io.notify()

    def _connect(self) -> None:
        if self._on_closed:
            return
        self._node = next(self._nodes)
        connection = self._connection = Connection(
            parameters_for(self._node, self._role),
            self._open_channel,
            self._closed,
            self._closed,
            self._io.loop,
        )
        connection.add_on_connection_blocked_callback(self._note_blocking)
        connection.add_on_connection_unblocked_callback(self._note_blocking)
        self._unclosed.add(connection)

    def _close(self, on_closed: Callable[[], None]) -> None:
        """Send what is buffered and close for good, which takes CLOSE_SECONDS at the most."""
        self._on_closed = on_closed
        if self._connection:
            self._let_go()
        if not self._unclosed:
            on_closed()

    def _let_go(self) -> None:
        connection, self._connection, self.channel, self.blocked = self._connection, None, None, ""
        if not connection.is_closed:
            with contextlib.suppress(ConnectionWrongStateError):
                connection.close()
            self._io.loop.call_later(CLOSE_SECONDS, connection.abort)

    def _open_channel(self, connection: Any) -> None:
        def closed(_channel: Any, reason: BaseException) -> None:
            if not (connection is self._connection and connection.is_open):
                return
            if channel is not self.channel:  # The set-up itself was refused.
                return self.drop(reason)
            self.channel = None
            self._lose(reason, "channel")
            self._io.loop.call_later(0, lambda: self._open_channel(connection))

        def check() -> None:
            if connection is self._connection and not (
                channel is self.channel or channel.is_closed
            ):
                self.drop(TimeoutError(f"no usable channel after {SET_UP_SECONDS} s"))

        if connection is self._connection and connection.is_open:
            channel = connection.channel(on_open_callback=self._set_up)
            channel.add_on_close_callback(closed)
            self._io.loop.call_later(SET_UP_SECONDS, check)

    def _closed(self, connection: Any, reason: BaseException) -> None:
        self._unclosed.discard(connection)
        if connection is self._connection:
            self.drop(reason)
        elif self._on_closed and not self._unclosed:
            self._on_closed()

    def _lose(self, reason: BaseException, what: str) -> None:
        self.last_loss = repr(reason)
        where = self._node.endpoint
        level = self._throttle.level((what, where, type(reason)))
        LOGGER.log(level, "The %s has no %s to %s: %r", self._role, what, where, reason)
        self._on_lost(reason)

    def _note_blocking(self, connection: Any, frame: Any) -> None:
        if connection is not self._connection:
            return
        self.blocked = getattr(frame.method, "reason", "")
        if self.blocked:
            LOGGER.warning("The broker is blocking the %s: %s.", self._role, self.blocked)
        else:
            LOGGER.info("The broker has stopped blocking the %s.", self._role)
