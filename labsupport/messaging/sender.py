"""The I/O thread's side of publishing: send, match the answers, resend, and keep the deadlines."""

import contextlib
import functools
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pika import spec

from .confirms import Unconfirmed, refused_exchange
from .io_thread import IOThread
from .logs import LOGGER, Throttle
from .outgoing import Outcome, Outgoing
from .reconnecting import ReconnectingChannel, backoff
from .urls import BrokerUrl
from .watch import Watch

# Encoding stops this often to let the socket write, so that the broker works in parallel.
SLICE_MESSAGES = 250
SLICE_BYTES = 256 * 1024
TICK_SECONDS = 0.05
NOT_A_MESSAGES_FAULT = (0, spec.REPLY_SUCCESS, spec.CONNECTION_FORCED)
NACKED = "the broker refused it: a queue is full or has failed"


@dataclass(frozen=True)
class Limits:
    window: int = 4000
    window_bytes: int = 16 * 1024 * 1024
    resends: float = 0
    first_backoff: float = 0.1
    longest_backoff: float = 30


class Sender:
    """Gives each message exactly one outcome, by its deadline.

    Any thread may call `take`, `is_full`, `pending`, `why_waiting` and `hurry`. The rest runs on
    the I/O thread, which alone keeps the books.
    """

    def __init__(
        self,
        io: IOThread,
        nodes: Sequence[BrokerUrl],
        role: str,
        limits: Limits,
        on_settled: Callable[[list[Outgoing]], None] = lambda _messages: None,
    ) -> None:
        self.line = ReconnectingChannel(io, nodes, role, self._set_up, self._lose)
        self._io, self._role, self._limits, self._on_settled = io, role, limits, on_settled
        self._inbox: deque[Outgoing] = deque()
        self._inbox_bytes = 0
        self._is_awake = self._has_ended = False
        self._pending: dict[Outgoing, None] = {}
        self._pending_bytes = 0
        self._to_send: deque[Outgoing] = deque()
        self._open_books()
        self._throttle = Throttle()
        io.call(self._tick)

    def take(self, message: Outgoing) -> None:
        """The append is the whole handover. The next tick makes good what an interrupt skips."""
        self._inbox.append(message)
        self._inbox_bytes += len(message.body) + message.header_bytes
        if self._has_ended:
            try:
                self._inbox.remove(message)
            except ValueError:
                return  # `end` got to it first, and gives it an outcome.
            raise RuntimeError(f"This {self._role} is closed. Make a new one.")
        if not self._is_awake:
            self._wake()

    def is_full(self) -> bool:
        return (
            len(self._inbox) + len(self._pending) >= self._limits.window
            or self._inbox_bytes + self._pending_bytes >= self._limits.window_bytes
        )

    def pending(self) -> list[Outgoing]:
        """The messages that have no outcome yet, oldest first."""
        newest = self._inbox.copy()  # First, or one could move unseen from there to the books.
        return list(self._pending.copy() | dict.fromkeys(newest))

    def why_waiting(self) -> str:
        if self.line.blocked:
            return f"the broker is blocking publishers: {self.line.blocked}"
        if self.line.channel:
            return "the broker has not answered"
        return f"no connection: {self.line.last_loss}"

    def hurry(self, messages: Iterable[Outgoing], waited: float) -> None:
        """Bring these messages' deadlines forward to now."""
        for message in messages:
            message.timeout, message.deadline = waited, 0
        self._io.call(self._keep_deadlines)

    def give_up(self, reason: str) -> None:
        self._admit()
        self._give_up(list(self._pending), reason)

    def end(self) -> None:
        """Once the loop has stopped, nobody may be left waiting."""
        self._has_ended, self.line.channel = True, None
        # One at a time, since `take` may be taking its own back.
        with contextlib.suppress(IndexError):
            while True:
                self._pending[self._inbox.popleft()] = None
        self._give_up(list(self._pending), f"the {self._role} was closed")

    def _open_books(self) -> None:
        """Each channel has its own, so that a late answer cannot settle a newer message."""
        self._unconfirmed = Unconfirmed(self._limits.window, self._limits.window_bytes)
        self._watch = Watch(self._unconfirmed, self._send)
        self._behind_the_lone: list[Outgoing] = []

    def _wake(self) -> None:
        self._is_awake = True
        self._io.call(self._send)

    def _tick(self) -> None:
        self._io.loop.call_later(TICK_SECONDS, self._tick)
        self._keep_deadlines()
        self._send()
        self._io.notify()

    def _admit(self) -> None:
        inbox, pending, to_send = self._inbox, self._pending, self._to_send
        while inbox:
            message = inbox[0]
            pending[message] = None
            self._pending_bytes += len(message.body) + message.header_bytes
            to_send.append(inbox.popleft())
        self._inbox_bytes = 0

    def _keep_deadlines(self) -> None:
        self._admit()
        now = time.monotonic()
        overdue: defaultdict[float, list[Outgoing]] = defaultdict(list)
        for message in self._pending:
            if message.deadline <= now:
                overdue[message.timeout].append(message)
        for timeout, messages in overdue.items():
            self._give_up(messages, f"after {timeout:g} s, {self.why_waiting()}")
        if self.line.blocked:  # The next connection would be blocked as well.
            self._watch.reassure()
        elif self._watch.is_dead():
            self.line.drop(TimeoutError("the broker has stopped answering"))

    def _set_up(self, channel: Any) -> None:
        def selected(_frame: Any) -> None:
            self.line.mark_ready(channel)
            self._send()

        unconfirmed = self._unconfirmed
        channel.add_on_return_callback(
            lambda _channel, method, properties, _body: unconfirmed.mark_returned(
                properties.message_id, f"{method.reply_code} {method.reply_text}"
            )
        )
        channel.confirm_delivery(functools.partial(self._answered, unconfirmed), selected)

    def _send(self) -> None:
        self._is_awake = False
        self._admit()
        channel = self.line.channel
        if not (channel and channel.is_open) or self.line.blocked or self._watch.held_since:
            return
        to_send, unconfirmed, publish = self._to_send, self._unconfirmed, channel.basic_publish
        sent_bytes = 0
        for _ in range(SLICE_MESSAGES):
            if not (to_send and unconfirmed.add(to_send[0])):
                return  # The next message, or the next answer, resumes sending.
            message = to_send.popleft()
            if unconfirmed.alone:
                self._behind_the_lone = list(to_send)
            message.attempts += 1
            message.properties.message_id = message.id
            publish(message.exchange, message.routing_key, message.body, message.properties, True)
            sent_bytes += len(message.body)
            if sent_bytes >= SLICE_BYTES:
                break
        self._wake()

    def _answered(self, unconfirmed: Unconfirmed, frame: Any) -> None:
        if unconfirmed is not self._unconfirmed:
            return
        answer = frame.method
        self._watch.reassure()
        self._behind_the_lone = []
        messages = self._still_open(unconfirmed.settle(answer.delivery_tag, answer.multiple))
        if isinstance(answer, spec.Basic.Nack):
            self._fail(messages, "nacked", NACKED)
        else:
            self._settle(messages, "confirmed", "")
        if self._to_send and not self._is_awake:
            self._send()

    def _lose(self, reason: BaseException) -> None:
        perhaps_stored, refused, unread = self._unconfirmed.split_at_close(reason)
        # Those that were already waiting for the same exchange would each close a channel in turn.
        exchange = refused_exchange(reason)
        alike = {message for message in self._behind_the_lone if message.exchange == exchange}
        doomed = [message for message in self._to_send if message in alike]
        self._to_send = deque(message for message in self._to_send if message not in alike)
        self._open_books()
        for message in unread:
            message.attempts -= 1
        for message in doomed:
            message.attempts += 1
        for message in (*refused, *doomed):
            message.refusals += 1
        for message in perhaps_stored:
            message.maybe_stored |= not message.returned
            # One of them may have caused this, and must not take the rest down again.
            message.is_suspect |= getattr(reason, "reply_code", 0) not in NOT_A_MESSAGES_FAULT
        for message in refused:
            message.is_suspect = True
        self._send_again(unread)
        self._fail(self._still_open([*perhaps_stored, *refused, *doomed]), "unknown", repr(reason))

    def _still_open(self, messages: list[Outgoing]) -> list[Outgoing]:
        """Drops the overdue, and settles the returned: resent, they would only come back again."""
        still_open = [each for each in messages if not (each.outcome or each.returned)]
        if len(still_open) < len(messages):
            for message in messages:
                if message.returned and not message.outcome:
                    self._settle([message], "returned", message.returned)
        return still_open

    def _fail(self, messages: list[Outgoing], outcome: Outcome, reason: str) -> None:
        limits = self._limits
        self._settle([each for each in messages if each.attempts > limits.resends], outcome, reason)
        if again := [message for message in messages if not message.outcome]:
            self._log(again, "will be resent", reason)
            for message in again:
                message.last_failure = (outcome, reason)
            resends = max(message.attempts for message in again) - 1
            pause = backoff(resends, limits.first_backoff, limits.longest_backoff)
            self._io.loop.call_later(pause, functools.partial(self._send_again, again))

    def _send_again(self, messages: list[Outgoing]) -> None:
        self._to_send.extendleft(each for each in reversed(messages) if not each.outcome)
        self._wake()

    def _give_up(self, messages: list[Outgoing], reason: str) -> None:
        by_ending: defaultdict[tuple[Outcome, str], list[Outgoing]] = defaultdict(list)
        for message in self._still_open(messages):
            if message.last_failure and self._unconfirmed.by_id.get(message.id) is not message:
                by_ending[message.last_failure].append(message)
            else:
                why = reason if message.attempts else f"not sent; {reason}"
                by_ending["unknown", why].append(message)
        for ending, alike in by_ending.items():
            self._settle(alike, *ending)
        self._to_send = deque(message for message in self._to_send if not message.outcome)
        if messages:
            self._watch.doubt(self.line.channel)

    def _settle(self, messages: list[Outgoing], outcome: Outcome, reason: str) -> None:
        if not messages:
            return
        for message in messages:
            # A refusal of the last attempt says nothing about an earlier one that had no answer.
            in_doubt = message.maybe_stored and outcome != "confirmed"
            message.outcome, message.reason = "unknown" if in_doubt else outcome, reason
        if outcome != "confirmed":
            self._log(messages, f"ended as {outcome}", reason)
        self._on_settled(messages)
        for message in messages:
            del self._pending[message]
            self._pending_bytes -= len(message.body) + message.header_bytes
            message.is_done = True
            if message.on_done:
                message.on_done(message)
        self._io.notify()

    def _log(self, messages: list[Outgoing], fate: str, reason: str) -> None:
        first = messages[0]
        LOGGER.log(
            self._throttle.level((fate, first.exchange)),
            "%d of the %s's messages %s, such as %r to exchange %r with key %r: %s",
            *(len(messages), self._role, fate, first.id, first.exchange, first.routing_key, reason),
        )
