"""A publisher that accounts for every message."""

import asyncio
import atexit
import contextlib
import math
import os
import queue
import sys
import threading
from collections.abc import Sequence
from numbers import Real
from types import TracebackType
from typing import Any, Self

import pika

from .outbound import GRACE_SECONDS, OnOutcome, Outbound
from .outgoing import Outgoing, as_bytes, check_name, snapshot
from .reports import Report, UnconfirmedError
from .sender import Limits
from .settings import check_amount, check_function
from .urls import read_urls

PLAIN = pika.BasicProperties()
FOR_EVER = 1e6  # Seconds. Timers overflow on infinity.
INTERRUPTED_SECONDS = 2
CLOSED = "This publisher is closed. Make a new one."


class _ThisThread(threading.local):
    """`ident` is set once the thread has used `publish`."""

    ident: int | None = None

    def register(self) -> int | None:
        # This also gets a thread that Python did not start into threading.enumerate().
        self.ident = threading.current_thread().ident
        return self.ident


class ConfirmedPublisher:
    """Each message ends as exactly one of confirmed, returned, nacked and unknown.

    Any thread may call any method. After a fork the child gets a connection of its own, and the
    parent's messages stay the parent's. One that is still open when Python exits is closed then.

    urls: one broker, or the nodes of a cluster, which are tried in turn.
    window, window_bytes: `publish` waits while this much has no outcome yet.
    resends: how often a nacked or unknown message is sent again, under the same ID. A resend can
        duplicate a message and change the order, so it is off unless you ask.
    backoff: seconds before the first resend. It doubles each time.
    timeout: the longest that `publish` waits for room, and the default for every other wait.
    on_outcome: called with each message's outcome and ID, within `timeout` of its being taken.
        It runs on the I/O thread, so it must not block.
    """

    def __init__(
        self,
        urls: str | Sequence[str],
        *,
        window: int = Limits.window,
        window_bytes: int = Limits.window_bytes,
        resends: int = 0,
        backoff: float = Limits.first_backoff,
        timeout: float = 30,
        on_outcome: OnOutcome | None = None,
    ) -> None:
        for name, value in ("window", window), ("window_bytes", window_bytes), ("timeout", timeout):
            check_amount(name, value)
        for name, value in ("resends", resends), ("backoff", backoff):
            check_amount(name, value, or_zero=True)
        if on_outcome is not None:
            check_function("on_outcome", on_outcome)
        self._nodes, self._limits = read_urls(urls), Limits(window, window_bytes, resends, backoff)
        self._timeout, self._on_outcome = min(timeout, FOR_EVER), on_outcome
        self._by_process: dict[int, Outbound] = {}
        self._this_thread = _ThisThread()
        self._is_closed = False
        self._route: tuple[str, str] | None = None
        self._template: tuple[dict[str, Any], pika.BasicProperties] = ({}, PLAIN)
        atexit.register(self._close_at_exit)
        try:
            self._outbound().sender.line.require_first()
        except BaseException:
            self.close()
            raise

    @property
    def connected(self) -> bool:
        """Whether a message would go out now: it has a channel, and no alarm is blocking it."""
        if self._is_closed:
            return False
        line = self._outbound().sender.line
        line.await_first(timeout=1)  # Returns at once, unless this is the first use since a fork.
        return bool(line.channel) and not line.blocked

    @property
    def counters(self) -> dict[str, int]:
        """This process's totals: each outcome, resends and reconnects, and how many are pending."""
        return self._outbound().counters()

    def publish(
        self,
        exchange: str,
        routing_key: str,
        body: bytes | str,
        properties: pika.BasicProperties | None = None,
    ) -> str:
        """Queue a message and return its ID. It is persistent unless `properties` says otherwise.

        If this raises an error, the message was not taken and has no outcome. After an interrupt
        it was either taken whole, and is in the next report, or not at all.
        """
        outbound = self._outbound()
        sender = outbound.sender
        message = self._prepare(outbound, exchange, routing_key, body, properties)
        # Only the I/O thread can make room, so on_outcome does not wait for it.
        if sender.is_full() and not outbound.io.is_current:
            self._wait_for_room(outbound)
        message.thread = self._this_thread.ident or self._this_thread.register()
        if self._on_outcome:
            message.allow(self._timeout)
        sender.take(message)
        return message.id

    def publish_and_wait(
        self,
        exchange: str,
        routing_key: str,
        body: bytes | str,
        properties: pika.BasicProperties | None = None,
        timeout: float | None = None,
    ) -> str:
        """Return the ID once this message is confirmed, or raise UnconfirmedError by `timeout`.

        No report includes the message. If the wait is interrupted, it may still be sent.
        """
        outbound, timeout = self._outbound_to_wait_on(), self._seconds(timeout)
        message = self._prepare(outbound, exchange, routing_key, body, properties)
        done: queue.SimpleQueue[Outgoing] = queue.SimpleQueue()
        message.on_done = done.put
        message.allow(timeout)
        outbound.sender.take(message)
        with contextlib.suppress(queue.Empty):
            done.get(timeout=timeout + GRACE_SECONDS)
        return _id_if_confirmed(message)

    async def publish_async(
        self,
        exchange: str,
        routing_key: str,
        body: bytes | str,
        properties: pika.BasicProperties | None = None,
        timeout: float | None = None,
    ) -> str:
        """`publish_and_wait` for asyncio. It never blocks the loop, even on a full window."""
        outbound, timeout = self._outbound(), self._seconds(timeout)
        message = self._prepare(outbound, exchange, routing_key, body, properties)
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def on_done(_message: Outgoing) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(done.set)

        message.on_done = on_done
        message.allow(timeout)
        outbound.sender.take(message)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout + GRACE_SECONDS):
                await done.wait()
        return _id_if_confirmed(message)

    def flush(self, timeout: float | None = None) -> Report:
        """Wait for what `publish` has taken so far, and report on all since the last report.

        What has no answer after `timeout` seconds is given up as unknown, and is not sent later.
        A worker thread that publishes leaves other running threads' messages to them.
        """
        outbound, timeout = self._outbound_to_wait_on(), self._seconds(timeout)
        outbound.tallies.most_bytes = math.inf  # A caller that flushes relies on every failure.
        ident = self._this_thread.ident
        is_for_all = not ident or ident == threading.main_thread().ident

        def others() -> set[int | None]:
            """Ask after listing messages, or a new thread would pass for one that has ended."""
            return set() if is_for_all else {each.ident for each in threading.enumerate()} - {ident}

        pending, not_mine = outbound.sender.pending(), {None, *others()}
        outbound.wait_for([each for each in pending if each.thread not in not_mine], timeout)
        return outbound.report(others)

    def close(self, timeout: float | None = None) -> None:
        """Flush and disconnect. Raises UnconfirmedError for failures that nobody has been told."""
        if os.getpid() not in self._by_process:  # Unused since a fork.
            self._is_closed = True
            return
        outbound, timeout = self._outbound_to_wait_on(), self._seconds(timeout)
        self._is_closed = True
        try:
            outbound.wait_for_all(timeout)
        finally:
            outbound.io.close()
        atexit.unregister(self._close_at_exit)
        if not self._on_outcome and (report := outbound.report()).failures:
            raise UnconfirmedError(report)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        """An exception from the block goes on, with any failures as its `unconfirmed` report."""
        try:
            self._close_after(error)
        except UnconfirmedError as unconfirmed:
            if error is None:
                raise
            vars(error)["unconfirmed"] = unconfirmed.report
            error.add_note(f"{unconfirmed} This exception's `unconfirmed` has the report.")

    def _close_after(self, error: BaseException | None) -> None:
        is_interrupt = isinstance(error, KeyboardInterrupt)
        self.close(min(INTERRUPTED_SECONDS, self._timeout) if is_interrupt else None)

    def _close_at_exit(self) -> None:
        self._close_after(getattr(sys, "last_value", None))

    def _outbound(self) -> Outbound:
        """This process's. A fork copies the parent's, without the thread that made it work."""
        process = os.getpid()
        if outbound := self._by_process.get(process):
            return outbound
        if self._is_closed:
            raise RuntimeError(CLOSED)
        # With no lock, since a fork can copy one that is held.
        new = Outbound(self._nodes, self._limits, self._on_outcome)
        if (outbound := self._by_process.setdefault(process, new)) is not new:
            new.io.close()
        return outbound

    def _outbound_to_wait_on(self) -> Outbound:
        if (outbound := self._outbound()).io.is_current:
            raise RuntimeError("on_outcome cannot wait, flush or close: it would wait for itself.")
        return outbound

    def _seconds(self, timeout: float | None) -> float:
        if timeout is not None and not (isinstance(timeout, Real) and not math.isnan(timeout)):
            raise ValueError(f"timeout must be a number of seconds, not {timeout!r}.")
        return self._timeout if timeout is None else max(0, min(timeout, FOR_EVER))

    def _prepare(
        self,
        outbound: Outbound,
        exchange: str,
        routing_key: str,
        body: bytes | str,
        properties: pika.BasicProperties | None,
    ) -> Outgoing:
        if self._is_closed and not outbound.io.is_current:  # `close` waits for on_outcome's too.
            raise RuntimeError(CLOSED)
        if type(body) is not bytes:
            body = as_bytes(body)
        if (exchange, routing_key) != self._route:
            check_name("exchange", exchange)
            check_name("routing_key", routing_key)
            self._route = (exchange, routing_key)
        given = PLAIN if properties is None else properties
        fields, template = self._template
        # Headers are never compared, since 1, 1.0 and True are equal here and not on the wire.
        if getattr(given, "headers", 0) is None and vars(given) == fields:
            return Outgoing(next(outbound.ids), exchange, routing_key, body, template)
        if not isinstance(given, pika.BasicProperties):
            raise TypeError(
                f"properties must be a pika.BasicProperties, not {type(given).__name__}."
            )
        own_id: Any = "" if given.message_id is None else given.message_id
        check_name("message_id", own_id)
        current, header_bytes = {**vars(given), "message_id": None}, 0
        if given.headers is not None or current != fields:
            template, header_bytes = snapshot(current)
            if given.headers is None:
                self._template = (current, template)
        message_id = own_id or next(outbound.ids)
        return Outgoing(message_id, exchange, routing_key, body, template, header_bytes)

    def _wait_for_room(self, outbound: Outbound) -> None:
        sender = outbound.sender
        has_room = outbound.io.wait_until(
            lambda: self._is_closed or not sender.is_full(), self._timeout
        )
        if self._is_closed:
            raise RuntimeError(CLOSED)
        if not has_room:
            raise TimeoutError(
                f"This message was not sent. The window has been full for {self._timeout:g} s: "
                f"{sender.why_waiting()}. flush() reports on the earlier ones."
            )


def _id_if_confirmed(message: Outgoing) -> str:
    if message.outcome != "confirmed":
        raise UnconfirmedError.of(message)
    return message.id
