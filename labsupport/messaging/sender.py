"""The publisher's I/O thread: send, match the answers, resend."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from pika import spec

from .confirms import Outcome, Outgoing, Unconfirmed
from .reconnecting import ReconnectingChannel, backoff

# Encoding stops this often to let the socket write, so that the broker works in parallel.
SLICE_MESSAGES = 250
SLICE_BYTES = 256 * 1024
NOT_A_MESSAGES_FAULT = (0, spec.REPLY_SUCCESS, spec.CONNECTION_FORCED)


class Sender:
    """Takes messages from `queue` and calls `settle` exactly once for each.

    Other threads may append to `queue` and call `wake`. The rest runs on the thread of `ioloop`.
    """

    def __init__(
        self,
        urls: str | Sequence[str],
        ioloop: Any,
        timeout: float,
        resends: int,
        first_backoff: float,
        settle: Callable[[list[Outgoing], Outcome, str], None],
    ) -> None:
        self.queue: deque[Outgoing] = deque()
        self.awake = False
        self.channel: Any = None
        self.losses = 0
        self.last_loss = ""
        self.line = ReconnectingChannel(urls, ioloop, timeout, self._use, self._lose)
        self._ioloop, self._settle = ioloop, settle
        self._resends, self._first_backoff = resends, first_backoff
        self._unconfirmed = Unconfirmed()
        self._backing_off: dict[int, list[Outgoing]] = {}
        self._last_was_alone = False

    def wake(self) -> None:
        self.awake = True
        self._ioloop.add_callback_threadsafe(self._send)

    def why_waiting(self) -> str:
        if self.line.blocked:
            return f"the broker is blocking publishers: {self.line.blocked}"
        return "the broker has not answered" if self.channel else f"no channel: {self.last_loss}"

    def give_up(self, reason: str) -> None:
        """Settle everything as unknown, and leave a connection on which answers may still come."""
        sent = self._unconfirmed.abandon()
        sent += (message for batch in self._backing_off.values() for message in batch)
        self._backing_off.clear()
        queued = [self.queue.popleft() for _ in range(len(self.queue))]
        self._settle(sent + [each for each in queued if each.resends], "unknown", reason)
        self._settle(
            [each for each in queued if not each.resends], "unknown", f"not sent; {reason}"
        )
        self.line.drop(TimeoutError(reason))

    def _use(self, channel: Any) -> None:
        def selected(_frame: Any) -> None:
            if channel.is_open:
                self.channel = channel
                self._send()

        # Each channel has its own numbering, so a late answer cannot settle a newer message.
        unconfirmed = self._unconfirmed = Unconfirmed()
        channel.add_on_return_callback(
            lambda _channel, method, properties, _body: unconfirmed.mark_returned(
                properties.message_id, f"{method.reply_code} {method.reply_text}"
            )
        )
        channel.confirm_delivery(functools.partial(self._answered, unconfirmed), selected)

    def _send(self) -> None:
        self.awake = False
        if not (self.channel and self.channel.is_open):
            return
        queue, publish = self.queue, self.channel.basic_publish
        add, in_flight = self._unconfirmed.add, self._unconfirmed.by_id
        sent_bytes = 0
        for _ in range(SLICE_MESSAGES):
            if not queue:
                return
            message = queue[0]
            alone = message.send_alone
            if message.id in in_flight or ((alone or self._last_was_alone) and in_flight):
                return  # The next answer resumes sending.
            self._last_was_alone = alone
            add(queue.popleft())
            message.properties.message_id = message.id
            publish(message.exchange, message.routing_key, message.body, message.properties, True)
            sent_bytes += len(message.body)
            if sent_bytes >= SLICE_BYTES:
                break
        self.wake()

    def _answered(self, unconfirmed: Unconfirmed, frame: Any) -> None:
        answer = frame.method
        messages = unconfirmed.settle(answer.delivery_tag, answer.multiple)
        if isinstance(answer, spec.Basic.Nack):
            self._fail(messages, "nacked", "the broker refused it: a queue is full or has failed")
        else:
            self._settle(self._without_returned(messages), "confirmed", "")
        if self.queue and not self.awake:
            self._send()

    def _lose(self, reason: BaseException) -> None:
        self.channel = None
        self.last_loss = repr(reason)
        self.losses += 1
        messages = self._without_returned(self._unconfirmed.abandon())
        for message in messages:
            message.maybe_stored = True
            # One of them may have caused this, and must not take the rest down again.
            message.send_alone |= getattr(reason, "reply_code", 0) not in NOT_A_MESSAGES_FAULT
        self._fail(messages, "unknown", self.last_loss)

    def _without_returned(self, messages: list[Outgoing]) -> list[Outgoing]:
        """Settles the returned ones. They are never resent: they would only come back again."""
        routed = [message for message in messages if not message.returned]
        if len(routed) < len(messages):
            for message in messages:
                if message.returned:
                    self._settle([message], "returned", message.returned)
        return routed

    def _fail(self, messages: list[Outgoing], outcome: Outcome, reason: str) -> None:
        messages = self._without_returned(messages)
        again = [message for message in messages if message.resends < self._resends]
        self._settle([each for each in messages if each.resends >= self._resends], outcome, reason)
        if again:
            self._backing_off[id(again)] = again
            pause = backoff(max(each.resends for each in again), self._first_backoff, longest=30)
            self._ioloop.call_later(pause, functools.partial(self._resend, again))

    def _resend(self, messages: list[Outgoing]) -> None:
        if self._backing_off.pop(id(messages), None):
            for message in reversed(messages):
                message.resends += 1
                self.queue.appendleft(message)
            self._send()
