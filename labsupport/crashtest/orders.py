"""The numbered messages of a consumer's drill, and where each one has got to."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence

import pika

from labsupport.crashtest.stage import Stage
from labsupport.link import wire
from labsupport.link.wire import Trip
from labsupport.messaging import ConfirmedPublisher


def progress_of(trips: dict[str, list[Trip]]) -> tuple[int, int]:
    """How many deliveries there have been, and how many of them are settled."""
    deliveries = [trip for each in trips.values() for trip in each]
    return len(deliveries), sum(trip.is_settled for trip in deliveries)


class Orders:
    def __init__(self, stage: Stage, samples: Sequence[str], exchange: str, key: str) -> None:
        self._stage, self._samples, self._exchange, self._key = stage, samples, exchange, key
        self.bodies: dict[str, bytes] = {}
        self.poison = ""
        self._made = 0

    @property
    def good(self) -> list[str]:
        return [id for id in self.bodies if id != self.poison]

    def forget(self) -> None:
        self.bodies, self.poison = {}, ""

    def new_ids(self, count: int) -> list[str]:
        ids = [self._stage.ids.new() for _ in range(count)]
        for id in ids:
            body = json.dumps({"id": id, "cents": self._stage.chance.randint(100, 9999)})
            if self._samples:
                body = self._samples[self._made % len(self._samples)].replace("{id}", id)
            self.bodies[id] = body.encode()
            self._made += 1
        return ids

    def new_poison(self) -> str:
        """Cut short, and not even UTF-8."""
        self.poison = self._stage.ids.new()
        self.bodies[self.poison] = b'{"id": "%s", \xff' % self.poison.encode()
        return self.poison

    def send(self, ids: Iterable[str]) -> None:
        key = self._key or self._stage.queue
        with ConfirmedPublisher(self._stage.sandbox.address.url) as publisher:
            for id in ids:
                body = self.bodies[id]
                kind = "application/json" if body[:1] in b"{[" else None
                properties = pika.BasicProperties(kind, message_id=id, delivery_mode=2)
                publisher.publish(self._exchange, key, body, properties)
            failures = publisher.flush().failures
        if failures:
            raise self._stage.cannot_judge(
                f"A message to the exchange {self._exchange!r} with the key {key!r} was "
                f"{failures[0].outcome}: {failures[0].reason}. The queue must be bound so as to "
                "get it, and have room for ten."
            )

    def trips(self) -> dict[str, list[Trip]]:
        """Each message's deliveries, in order."""
        found: dict[str, list[Trip]] = {id: [] for id in self.bodies}
        for trip in wire.deliveries(self._stage.link.frames()):
            for id in self._ids_in(trip.frame.body):
                found[id].append(trip)
        return found

    def progress(self) -> tuple[int, int]:
        return progress_of(self.trips())

    def effects(self) -> Counter[str]:
        return Counter(id for line in self._stage.effects() for id in self._ids_in(line))

    def put_aside(self) -> set[str]:
        """Rejected, or published again as they were, and so perhaps waiting for a retry."""
        copies = {each.frame.body for each in wire.publishes(self._stage.link.frames())}
        return {
            id
            for id, trips in self.trips().items()
            if self.bodies[id] in copies or any(each.is_rejected for each in trips)
        }

    def whereabouts(self) -> dict[str, str]:
        """Empties the queues. Neither a fanout's copy nor a reply counts as the message."""
        aside = self.put_aside()
        return {
            id: queue
            for queue, messages in self._stage.take().items()
            for _, properties, body in messages
            for id in self._ids_in(body)
            if queue == self._stage.queue or id in aside or "x-death" in (properties.headers or {})
        }

    def _ids_in(self, text: str | bytes) -> list[str]:
        return [id for id in self._stage.ids.within(text) if id in self.bodies]
