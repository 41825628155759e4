"""The queues behind delayed retries."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pika
from pika.exceptions import ChannelClosedByBroker

from .connection import spare_channel
from .logs import LOGGER
from .outgoing import MAX_EXPIRATION_MS, check_name
from .reconnecting import cannot_connect, parameters_for
from .urls import read_urls

OLD_PARKING_LOT = re.compile(r"inequivalent arg 'x-overflow' for queue '.*\.parked' in vhost")


@dataclass(frozen=True)
class RetryQueues:
    """A work queue, a waiting queue for each delay (in seconds), and a parking lot."""

    name: str
    delays: Sequence[float] = (1, 5, 25)
    delivery_limit: int = 20
    """Bounds the deliveries of a message that kills its consumer, and so is never counted."""
    max_length: int | None = None
    """With about this many ready messages, the work queue nacks new ones."""
    existing: bool = False
    """Someone else declares the work queue, with whatever type and arguments they like."""

    def __post_init__(self) -> None:
        longest = MAX_EXPIRATION_MS / 1000
        if not isinstance(self.delays, Collection) or not all(
            isinstance(delay, Real) and 0.001 <= float(delay) <= longest for delay in self.delays
        ):
            raise ValueError(
                f"delays must be a list of seconds, from 0.001 to ten years, not {self.delays!r}."
            )
        object.__setattr__(self, "delays", tuple(self.delays))  # Later changes must not reach it.
        if not (self.max_length is None or (type(self.max_length) is int and self.max_length > 0)):
            raise ValueError(f"max_length must be a whole number over 0, not {self.max_length!r}.")
        if self.existing and (self.max_length or self.delivery_limit != RetryQueues.delivery_limit):
            raise ValueError("An existing queue keeps its own limits. Change them with a policy.")
        if not self.name:
            raise ValueError("The work queue needs a name.")
        for name in self.names():
            check_name(f"The queue name {name!r:.40}", name)

    @property
    def parked(self) -> str:
        return f"{self.name}.parked"

    def waiting(self, delay: float) -> str:
        return f"{self.name}.wait-{round(delay * 1000)}ms"

    def names(self) -> list[str]:
        return list(dict.fromkeys([self.name, self.parked, *map(self.waiting, self.delays)]))

    def arguments(self) -> dict[str, dict[str, Any]]:
        """The name and the arguments of each queue that `declare` declares."""
        # Under any length limit, a policy's too, a full queue refuses and does not drop its oldest.
        lossless = {"x-queue-type": "quorum", "x-overflow": "reject-publish"}

        def dead_letters_to(target: str) -> dict[str, Any]:
            return {
                **lossless,
                "x-dead-letter-exchange": "",
                "x-dead-letter-routing-key": target,
                # Keep the message until the target has confirmed it. This needs reject-publish.
                "x-dead-letter-strategy": "at-least-once",
            }

        work = {**dead_letters_to(self.parked), "x-delivery-limit": self.delivery_limit}
        if self.max_length:
            work["x-max-length"] = self.max_length
        return {
            # No delivery limit here, or looking at a parked message often enough would delete it.
            self.parked: {**lossless, "x-delivery-limit": -1},
            **({} if self.existing else {self.name: work}),
            **{
                self.waiting(delay): {
                    **dead_letters_to(self.name),
                    "x-message-ttl": round(delay * 1000),
                }
                for delay in self.delays
            },
        }

    def declare(self, channel: Any) -> None:
        """Takes a channel of pika.Connection or of BlockingConnection. Safe to repeat."""
        if self.existing:
            channel.queue_declare(self.name, passive=True)
        queues = self.arguments()
        self._declare_parked(channel, queues.pop(self.parked))
        for name, arguments in queues.items():
            channel.queue_declare(name, durable=True, arguments=arguments)

    def declare_on(self, urls: str | Sequence[str]) -> None:
        """`declare`, over a connection of its own to the first of these nodes that answers."""
        for node in read_urls(urls):
            try:
                connection = pika.Connection(parameters_for(node, "declaration"))
            except Exception as error:  # pika's ways of failing to connect share no base class.
                reason = repr(error)
                continue
            with connection:
                return self.declare(connection.channel())
        raise cannot_connect(f"declaration of {self.name!r}", reason)

    def _declare_parked(self, channel: Any, arguments: dict[str, Any]) -> None:
        """Format 1 had no x-overflow, and a queue's arguments can never be changed."""
        spare = spare_channel(channel)  # The refusal closes it.
        try:
            spare.queue_declare(self.parked, durable=True, arguments=arguments)
            spare.close()
        except ChannelClosedByBroker as refusal:
            if not OLD_PARKING_LOT.search(refusal.reply_text):
                raise
            del arguments["x-overflow"]
            channel.queue_declare(self.parked, durable=True, arguments=arguments)
            LOGGER.warning(
                "%s has no x-overflow, so under a length limit it would drop messages. Give it a "
                "policy with overflow: reject-publish, or delete it when it is empty.",
                self.parked,
            )


def missing_queue(name: str) -> LookupError:
    return LookupError(
        f"There is no queue {name!r}. Call RetryQueues.declare first, and after changing `delays`."
    )


def missing_queue_in(reason: BaseException) -> LookupError | None:
    """If a channel was closed for want of a queue, the error that says so."""
    found = re.match("NOT_FOUND - no queue '(.*)' in vhost", getattr(reason, "reply_text", ""))
    return missing_queue(found[1]) if found else None
