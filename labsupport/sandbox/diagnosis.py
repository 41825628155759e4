"""Why a wait ran out: what the broker holds, and what that most likely means."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator

from labsupport.errors import LabError
from labsupport.sandbox.base import Sandbox
from labsupport.sandbox.inventory import Counts, Inventory
from labsupport.sandbox.wiring import DEFAULT_EXCHANGE, Edge, Wiring

MAX_QUEUES = 12


class Inquiry:
    """Looks at the queues in the middle of a wait and at its end, to tell stuck from slow."""

    def __init__(self, inventory: Callable[[], Inventory]) -> None:
        self._inventory = inventory
        self._counts: dict[str, Counts] = {}

    def look(self) -> None:
        self._counts = {}
        with contextlib.suppress(LabError):
            inventory = self._inventory()
            for queue in inventory.names()[:MAX_QUEUES]:
                self._counts |= inventory.counts([queue], exact=False)

    def findings(self) -> list[str]:
        earlier = self._counts
        self.look()
        lines = [f"Queue {queue!r}: {_describe(counts)}" for queue, counts in self._counts.items()]
        try:
            sandbox = self._inventory().sandbox
            sandbox.raise_if_capped()
            lines += (f"Likely cause: {each}" for each in _causes(sandbox, earlier, self._counts))
        except LabError as error:
            lines.append(str(error))
        return lines


def _describe(counts: Counts) -> str:
    consumers = f"{counts.consumers} consumer{'s' * (counts.consumers != 1)}"
    return f"{counts.ready:,} ready, {counts.unacked:,} unacked, {consumers}"


def _causes(sandbox: Sandbox, earlier: dict[str, Counts], now: dict[str, Counts]) -> Iterator[str]:
    """The surest come first."""
    for resource in sandbox.api.alarms():
        yield f"The broker has a {resource} alarm, and takes no messages until that is over."
    traffic = _traffic(sandbox)
    if unrouted := traffic["drop_unroutable"] + traffic["return_unroutable"]:
        yield (
            f"No queue took {_messages(unrouted)}. Compare the routing key with the queue's name, "
            "or with its binding key."
        )
    wiring = Wiring.read(sandbox)
    yield from filter(None, (_dead_end(edge, wiring) for edge in wiring.edges))
    handled = traffic["ack"] + sum(counts.total for counts in now.values())
    if traffic["redeliver"] > 30 + 2 * handled:  # More than a crash or two would explain.
        yield "Messages are delivered again and again. Does a callback requeue one for ever?"
        return
    moving = [queue for queue, counts in now.items() if earlier.get(queue, counts) != counts]
    for queue, counts in now.items():
        if queue in moving:
            yield f"{queue!r} is still moving. It may only need a longer timeout."
        elif counts.unacked:
            yield _held(sandbox, queue, counts)
    idle = [repr(queue) for queue, counts in now.items() if counts.ready and not counts.consumers]
    if idle:
        yield f"Nothing consumes from {' or '.join(idle)}. Should it, or should they be elsewhere?"
    elif not (unrouted or moving or any(counts.total for counts in now.values())):
        yield (
            "Every queue is empty. Either all that was sent has been taken, and the wait asks for "
            "more than that, or a message matched no queue or was rejected, and so was dropped. "
            "lab.topology() shows the names and keys."
        )


def _traffic(sandbox: Sandbox) -> Counter[str]:
    """Totals for the channels that are open, from statistics that may be 5 s old."""
    totals: Counter[str] = Counter()
    path = ("vhosts", sandbox.address.vhost, "channels")
    for channel in sandbox.api.get(*path, fresh=False, columns="name,message_stats") or ():
        stats = channel.get("message_stats") or {}
        totals.update({name: count for name, count in stats.items() if isinstance(count, int)})
    return totals


def _held(sandbox: Sandbox, queue: str, counts: Counts) -> str:
    consumers = sandbox.listing("consumers", fresh=False, columns="queue.name,prefetch_count")
    limits = [each["prefetch_count"] for each in consumers if each["queue"]["name"] == queue]
    held = f"{_messages(counts.unacked)} from {queue!r} went out and got no ack."
    if limits and all(limits) and counts.unacked >= sum(limits):
        held += " That is the whole prefetch, so the broker sends no more."
    return f"{held} Check that each path through your code calls basic_ack or basic_reject."


def _dead_end(edge: Edge, wiring: Wiring) -> str:
    """What is wrong with a way that messages take with nobody listening for a return."""
    if edge.kind == "binding":
        return ""
    what, name = f"{edge.source[1]!r} sends its {edge.kind}", edge.target[1]
    what += " messages" * (edge.kind == "unroutable")
    onward = [each for each in wiring.edges if each.source == edge.target]
    if edge.target not in wiring.types:
        return f"{what} to the exchange {name!r}, which does not exist."
    if edge.target == DEFAULT_EXCHANGE and edge.keys:
        return f"{what} to the queue {edge.keys[0]!r}, which does not exist."
    if edge.target == DEFAULT_EXCHANGE:
        return f"{what} to the default exchange, with no x-dead-letter-routing-key to name a queue."
    if edge.target[0] == "exchange" and not onward:
        return f"{what} to the exchange {name!r}, and nothing is bound to that."
    bound = sorted({key for each in onward for key in each.keys})
    if wiring.types[edge.target] == "direct" and all(each.kind == "binding" for each in onward):
        # With no key of its own, a message keeps the one with which it came.
        came_with = [
            key for each in wiring.edges if each.target == edge.source for key in each.keys
        ]
        keys = edge.keys or (edge.source[1], *came_with)
        if edge.kind == "dead letters" and not set(keys) & set(bound):
            return f"{what} to {name!r} with the key {keys[-1]!r}, but its bindings are {bound}."
    return ""


def _messages(count: int) -> str:
    return f"{count:,} message{'s' * (count != 1)}"
