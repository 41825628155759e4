"""The I/O thread's side of consuming: take deliveries, send their copies, and ack."""

import contextlib
import functools
import logging
import math
from collections import deque
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import Any

from .connection import UnreadableProperties
from .io_thread import IOThread
from .logs import LOGGER
from .outgoing import Outgoing
from .reconnecting import ReconnectingChannel
from .retries import RetryQueues, missing_queue, missing_queue_in
from .sender import Limits, Sender
from .urls import BrokerUrl

# Only the prefetch bounds the copies, and each is resent for as long as its original is held.
COPY_LIMITS = Limits(window=65_535, resends=math.inf, longest_backoff=2)
COPY_PATIENCE = 5
GATHER_SECONDS = 0.001
HELD_UP_SECONDS = 0.2


class Subscription:
    """Puts `(channel, method, properties, body)` in `inbox`, and acks what `finish` is called for.

    Any thread may call the public methods and read the attributes. The rest runs on the I/O
    thread. Copies go over a second connection, since an alarm blocks any that publishes.
    """

    def __init__(self, nodes: Sequence[BrokerUrl], queues: RetryQueues, prefetch: int) -> None:
        self.inbox: SimpleQueue[tuple[Any, Any, Any, bytes] | None] = SimpleQueue()
        self.io = IOThread("retrying-consumer-io")
        self.line = ReconnectingChannel(self.io, nodes, "consumer", self._set_up, self._lose)
        self.copier = Sender(self.io, nodes, "retry publisher", COPY_LIMITS)
        self.unacked: dict[int, None] = {}
        self.is_halted = False
        self.error: BaseException | None = None
        self._queues, self._prefetch = queues, prefetch
        self._channel: Any = None
        self._missing: LookupError | None = None
        self._held_back = 0
        self._finished: deque[tuple[Any, int, Outgoing | None]] = deque()
        self._is_gathering = self._is_closing = self._has_checked = False
        self.io.start(on_end=self._ended)

    def require_first(self) -> None:
        """Wait until it is subscribed, or raise why it cannot be."""
        if not self.line.await_first() and self._missing:
            raise self._missing
        self.line.require_first()

    def halt(self) -> None:
        """Tell the handlers' threads to take no more."""
        self.is_halted = True
        self.inbox.put(None)

    def fail(self, error: BaseException) -> None:
        if not self.error:
            self.error = error
            # A program may well end this way, from a signal handler.
            level = logging.ERROR if isinstance(error, Exception) else logging.WARNING
            LOGGER.log(level, "The consumer of %s is stopping: %r", self._queues.name, error)
        self.halt()

    def finish(self, channel: Any, tag: int, copy: Outgoing | None) -> None:
        """Ack a delivery, once its copy, if it has one, is confirmed.

        After a lull it goes at once. In a rush, acks gather for GATHER_SECONDS, or until they are
        a quarter of the prefetch. So none waits for a slow handler, or for another message.
        """
        self._finished.append((channel, tag, copy))
        if not self._is_gathering:
            self._is_gathering = True
            self.io.call(self._gather)
        elif self._held_back or len(self._finished) == max(1, self._prefetch // 4):
            self.io.call(self._settle)

    def close(self) -> None:
        """Give the copies a moment, send the last acks, and disconnect."""
        self._is_closing = True
        try:
            self.io.call(self._settle)
            self.io.wait_until(lambda: not (self._finished or self.copier.pending()), COPY_PATIENCE)
        finally:
            self.io.call(self._settle)
            self.io.close()

    def _set_up(self, channel: Any) -> None:
        def subscribed(_frame: Any) -> None:
            self._has_checked = True
            self.line.mark_ready(channel)

        def cancelled(_frame: Any) -> None:
            if channel is self._channel:
                self.line.drop(ConnectionResetError("the broker cancelled this consumer"))

        self._channel, self._held_back = channel, self._prefetch - 1
        channel.add_on_cancel_callback(cancelled)
        for name in () if self._has_checked else self._queues.names():
            channel.queue_declare(name, passive=True, callback=lambda _frame: None)
        # One at a time while redeliveries last. If one of them kills this process, it must not
        # drag a whole prefetch of sound messages to the delivery limit with it.
        channel.basic_qos(prefetch_count=1)
        self._consume(channel, subscribed)

    def _consume(self, channel: Any, callback: Callable[[Any], None] | None = None) -> None:
        channel.basic_consume(self._queues.name, self._delivered, callback=callback)

    def _open_up(self, channel: Any) -> None:
        """A consumer's prefetch is fixed, so the rest of it goes to a second one."""
        if self._held_back and channel is self._channel and channel.is_open:
            channel.basic_qos(prefetch_count=self._held_back)
            self._consume(channel)
            self._held_back = 0

    def _delivered(self, channel: Any, method: Any, properties: Any, body: bytes) -> None:
        if self._held_back and not method.redelivered:
            self._open_up(channel)
        if type(properties) is UnreadableProperties and not self._queues.existing:
            # A copy would have only the body. The broker parks it whole.
            LOGGER.warning("Parking a message in %s: %s.", self._queues.parked, properties.REASON)
            channel.basic_reject(method.delivery_tag, requeue=False)
            return
        self.unacked[method.delivery_tag] = None
        self.inbox.put((channel, method, properties, body))

    def _gather(self) -> None:
        if self._finished:
            self.io.loop.call_later(GATHER_SECONDS, self._gather)
        else:
            self._is_gathering = False
        self._settle()

    def _settle(self) -> None:
        finished, tags = self._finished, []
        while finished:
            channel, tag, copy = finished[0]
            if channel is not self._channel:
                pass  # The broker has taken it back.
            elif copy:
                self._send_copy(channel, tag, copy)
            else:
                tags.append(tag)
            finished.popleft()
        if tags and self._channel.is_open:
            self._acknowledge(self._channel, tags)

    def _acknowledge(self, channel: Any, tags: list[int]) -> None:
        """One frame covers all that come before the oldest unfinished delivery."""
        for tag in tags:
            del self.unacked[tag]
        oldest = next(iter(self.unacked), math.inf)
        if covered := [tag for tag in tags if tag < oldest]:
            channel.basic_ack(max(covered), multiple=len(covered) > 1)
        for tag in tags:
            if tag > oldest:
                channel.basic_ack(tag)

    def _send_copy(self, channel: Any, tag: int, copy: Outgoing) -> None:
        def open_up_if_held() -> None:
            if not copy.is_done:
                self._open_up(channel)

        copy.on_done = functools.partial(self._copied, channel, tag)
        self.copier.take(copy)
        if self._held_back:  # Until the copy is confirmed, its original takes up the only place.
            self.io.loop.call_later(HELD_UP_SECONDS, open_up_if_held)

    def _copied(self, channel: Any, tag: int, copy: Outgoing) -> None:
        if copy.outcome == "confirmed":
            self.finish(channel, tag, None)
        elif copy.returned:
            self.fail(missing_queue(copy.routing_key))

    def _lose(self, reason: BaseException) -> None:
        """The broker delivers all that was unacked again, so what is not begun here must not be."""
        self._channel, self.unacked = None, {}
        self.copier.give_up("its original has gone back to the broker")
        with contextlib.suppress(Empty):
            while self.inbox.get_nowait():
                pass
            self.inbox.put(None)  # That was the call to stop.
        self._missing = missing_queue_in(reason) or self._missing

    def _ended(self) -> None:
        if not self._is_closing:
            self.fail(RuntimeError("The consumer's I/O thread has failed. See the log."))
