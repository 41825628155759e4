"""What a vhost's queues hold right now: exact counts, and the messages themselves."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pika
from pika.exceptions import AMQPError, ConnectionClosedByBroker

from labsupport import faults
from labsupport.broker import handshake
from labsupport.broker.management import FailedError
from labsupport.errors import LabError
from labsupport.sandbox.base import Facts, Sandbox
from labsupport.waiting import poll

COLUMNS = "name,type,exclusive,auto_delete,messages_ready,messages_unacknowledged"
ARGUMENTS = "arguments.x-expires,arguments.x-single-active-consumer"
ANSWER_SECONDS = 5
BULK = 200
"""From this many messages on, a consumer is quicker than a get for each."""


class NoSuchQueueError(LabError):
    def __init__(self, queue: str, names: Iterable[str]) -> None:
        super().__init__(
            f"There is no queue named {queue!r}. This lesson's queues are {sorted(names)}. "
            "Check the name, and that it was declared. An exclusive queue goes with its connection."
        )


@dataclass(frozen=True)
class Counts:
    ready: int
    """Waiting in the queue."""
    unacked: int
    """Delivered to a consumer, and not yet acknowledged."""
    consumers: int

    @property
    def total(self) -> int:
        return self.ready + self.unacked


class Message(NamedTuple):
    method: Any
    properties: Any
    body: bytes


@dataclass(frozen=True)
class Inventory:
    sandbox: Sandbox
    connections: Sequence[pika.Connection]
    """The lesson's own. Only the connection that owns an exclusive queue may ask about it."""

    def names(self) -> list[str]:
        return sorted(queue["name"] for queue in self.sandbox.listing("queues", columns="name"))

    def counts(self, queues: Iterable[str], *, exact: bool = True) -> dict[str, Counts]:
        """A quorum queue's Unacked and a stream's length are exact only after the broker's tick."""
        described = [self._facts(queue) for queue in queues]
        if exact and any(facts["type"] != "classic" for facts in described):
            self._wait_for_tick()
        return {facts["name"]: self._counts(facts, exact) for facts in described}

    def take_all(self, queue: str) -> list[Message]:
        """A stream is read from its start, and keeps its messages."""
        facts = self._facts(queue)
        messages: list[Message] = []

        def has_emptied() -> bool:
            try:
                self._empty_into(messages, facts)
            except ConnectionClosedByBroker as refusal:
                if not refusal.reply_text.endswith(("nodedown", "noproc")):
                    raise
                return False
            return True

        if facts["type"] == "stream":
            self._consume_into(messages, facts, self.counts([queue])[queue].ready)
        else:
            poll(has_emptied, 15, lambda: f"The queue {queue!r} has no leader. Are its nodes up?")
        return messages

    def peek(self, queue: str) -> list[Message] | None:
        """Take the Ready messages and put them back. None if the queue allows that to nobody."""
        facts, messages = self._facts(queue), []
        with self._channel_to(facts) as (channel, _):
            if not channel or _is_single_active_quorum(facts):
                return None
            while (message := Message(*channel.basic_get(queue))).method:
                messages.append(message)
            if messages:
                channel.basic_nack(messages[-1].method.delivery_tag, multiple=True)
            channel.abort()
        return messages

    def _empty_into(self, messages: list[Message], facts: Facts) -> None:
        queue = facts["name"]
        with self._channel_to(facts) as (channel, declared):
            if not channel:
                raise LabError(f"The queue {queue!r} is exclusive to a connection outside the lab.")
            if _is_single_active_quorum(facts):  # It allows no gets.
                if declared.consumer_count:
                    raise LabError(f"Only its active consumer may take from {queue!r}. End that.")
                return self._consume_into(messages, facts, declared.message_count, channel)
            # An auto-delete queue would go with the consumer.
            if declared.message_count > BULK and not (facts["auto_delete"] or facts["exclusive"]):
                self._consume_into(messages, facts, declared.message_count, channel)
            # Unlike a count, a get waits its turn behind the messages still on their way in.
            while (message := Message(*channel.basic_get(queue, auto_ack=True))).method:
                messages.append(message)
            if facts["type"] == "quorum":
                # The broker remembers a channel's queues by name, and breaks down (541) if this
                # one comes back as another type.
                channel.abort()

    def _consume_into(
        self, messages: list[Message], facts: Facts, count: int, onlooker: Any = None
    ) -> None:
        """`onlooker` is a channel on which to see the queue run empty. A stream never does."""
        queue, wanted = facts["name"], len(messages) + count

        def keep(channel: Any, method: Any, properties: Any, body: bytes) -> None:
            channel.basic_ack(method.delivery_tag)
            messages.append(Message(method, properties, body))

        def is_done() -> bool:
            if onlooker:
                return not onlooker.queue_declare(queue, passive=True).method.message_count
            return _offsets_spanned(messages) >= wanted

        with handshake.connect(self.sandbox.address) as connection:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=500)
            channel.basic_consume(
                queue, keep, arguments={} if onlooker else {"x-stream-offset": "first"}
            )
            poll(is_done, 120, lambda: f"{queue!r} could not be read to its end in two minutes.")
            # Closing cancels the consumer, and a busy quorum queue loses acks that come after
            # that. Fewer arrive only if some expired or went to another consumer.
            with contextlib.suppress(TimeoutError):
                poll(lambda: len(messages) >= wanted, 3, str)

    def _wait_for_tick(self) -> None:
        time.sleep(self.sandbox.broker.tick + 0.15)

    def _facts(self, queue: str) -> Facts:
        columns, vhost = f"{COLUMNS},{ARGUMENTS}", self.sandbox.address.vhost

        def fetch() -> Facts | None:
            nonlocal columns
            try:
                facts: Facts | None = self.sandbox.api.get("queues", vhost, queue, columns=columns)
            except FailedError:  # The queue is just being deleted, or an argument is not UTF-8.
                columns = COLUMNS
                return None
            if not (queue and facts):
                raise NoSuchQueueError(queue, self.names())
            # A new classic queue has no figures at first.
            return facts if "messages_ready" in facts or facts["type"] != "classic" else None

        if not isinstance(queue, str):
            raise LabError(f"A queue is known by its name, such as 'orders', and not {queue!r}.")
        return poll(fetch, ANSWER_SECONDS, lambda: _node_down(queue))

    def _counts(self, facts: Facts, exact: bool) -> Counts:
        """The API knows Unacked. A passive declare knows the consumers, and a quorum's Ready."""
        live = self._declared(facts)
        if exact:
            # A classic queue answers a question ahead of the acks and messages that wait for it.
            # By now it has answered two, and has had its turn at those after each.
            facts = self._facts(facts["name"])
        ready, unacked = facts.get("messages_ready", 0), facts.get("messages_unacknowledged", 0)
        if live and facts["type"] != "classic":
            ready = live.message_count
        if live and facts["type"] != "stream" and not _is_single_active_quorum(facts):
            return Counts(ready, unacked, live.consumer_count)
        consumers = self.sandbox.listing("consumers", fresh=False, columns="queue.name")
        return Counts(ready, unacked, consumers.count({"queue": {"name": facts["name"]}}))

    def _declared(self, facts: Facts) -> Any:
        if _argument(facts, "x-expires"):  # A declare would keep such a queue from expiring.
            return None
        with self._channel_to(facts) as (_, declared):
            return declared

    @contextlib.contextmanager
    def _channel_to(self, facts: Facts) -> Iterator[tuple[Any, Any]]:
        """A channel that may use the queue, and its passive declare. Both None if there is none."""
        name, found = facts["name"], (None, None)
        with contextlib.ExitStack() as stack:
            channels: Iterable[Any] = (each.channel() for each in self.connections if each.is_open)
            if not facts["exclusive"]:
                channels = [stack.enter_context(self.sandbox.channel())]
            with faults.ignoring(faults.closed_with(404, 405, clue=f"queue '{name}'")):
                for channel in channels:
                    try:
                        declared = channel.queue_declare(name, passive=True, timeout=ANSWER_SECONDS)
                    except AMQPError:
                        continue
                    except TimeoutError:
                        raise LabError(_node_down(name)) from None
                    found = channel, declared.method
                    if facts["exclusive"]:
                        stack.callback(channel.abort)
                    break
            yield found


def _offsets_spanned(messages: list[Message]) -> int:
    """A stream's count includes the record with which the broker starts each later segment."""
    if not messages:
        return 0
    first, last = (messages[end].properties.headers["x-stream-offset"] for end in (0, -1))
    return int(last - max(first - 1, 0) + 1)


def _argument(facts: Facts, name: str) -> Any:
    return (facts.get("arguments") or {}).get(name)


def _is_single_active_quorum(facts: Facts) -> bool:
    return bool(facts["type"] == "quorum" and _argument(facts, "x-single-active-consumer"))


def _node_down(queue: str) -> str:
    return f"The queue {queue!r} gives no counts. Is its node down, or a majority of its nodes?"
