"""Why a wait ran out: what the broker holds, and what that most likely means."""

import contextlib
import difflib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from labsupport import faults
from labsupport.errors import LabError
from labsupport.sandbox.base import Sandbox
from labsupport.sandbox.inventory import Counts, Inventory
from labsupport.sandbox.wiring import DEFAULT_EXCHANGE, Edge, Wiring

MAX_QUEUES = 12
# The broker takes any other argument too, and ignores it.
QUEUE_ARGUMENTS = (
    "x-consumer-timeout x-dead-letter-exchange x-dead-letter-routing-key x-dead-letter-strategy "
    "x-delivery-limit x-expires x-max-age x-max-length x-max-length-bytes x-max-priority "
    "x-message-ttl x-overflow x-queue-type x-queue-version x-single-active-consumer"
)
Wanted = dict[str, dict[str, int]]
"""The counts that a wait asks of a queue, if it is that kind of wait."""


class Inquiry:
    """Looks at the queues in the middle of a wait and at its end, to tell stuck from slow."""

    def __init__(self, inventory: Callable[[], Inventory], wanted: Wanted) -> None:
        self._inventory, self._wanted = inventory, wanted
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
        lines = [
            f"Queue {queue!r}: {each.ready:,} ready, {each.unacked:,} unacked, "
            f"{_some(each.consumers, 'consumer')}"
            for queue, each in self._counts.items()
        ]
        try:
            sandbox = self._inventory().sandbox
            sandbox.raise_if_capped()
            seen = (Wiring.read(sandbox), _traffic(sandbox), earlier, self._counts)
            scene = _Scene(sandbox, self._wanted, *seen)
            causes = [f"Likely cause: {each}" for each in (*scene.misroutings(), *scene.holdups())]
            return lines + (causes or [f"Perhaps {each}" for each in scene.guesses()])
        except LabError as error:
            return [*lines, str(error)]


@dataclass(frozen=True)
class _Scene:
    sandbox: Sandbox
    wanted: Wanted
    wiring: Wiring
    traffic: Counter[str]
    earlier: dict[str, Counts]
    now: dict[str, Counts]

    def misroutings(self) -> Iterator[str]:
        for resource in self.sandbox.api.alarms():
            yield f"The broker has a {resource} alarm, and takes no messages until that is over."
        if unrouted := self.traffic["drop_unroutable"] + self.traffic["return_unroutable"]:
            unbound = _either(self.wiring.unbound_exchanges)
            yield (
                f"No queue took {_some(unrouted, 'message')}. Compare the routing key with the "
                "queue's name, or with its binding key."
            ) + (unbound and f" Nothing is bound to the exchange {unbound}: see queue_bind.")
        yield from filter(None, (_dead_end(edge, self.wiring) for edge in self.wiring.edges))
        known = QUEUE_ARGUMENTS.split()
        for queue in self.sandbox.listing("queues"):
            for given in queue["arguments"].keys() - known:
                for meant in difflib.get_close_matches(given, known, 1, 0.8):
                    yield f"The broker ignores {given!r} on {queue['name']!r}. Write {meant!r}."

    def holdups(self) -> Iterator[str]:
        handled = self.traffic["ack"] + sum(counts.total for counts in self.now.values())
        if self.traffic["redeliver"] > 30 + 2 * handled:  # More than a crash or two would explain.
            yield "Messages are delivered again and again. Does a callback requeue one for ever?"
            return
        for queue, counts in self.now.items():
            if self.earlier.get(queue, counts) != counts:
                yield f"{queue!r} is still moving. It may only need a longer timeout."
            elif counts.unacked > self.wanted.get(queue, {}).get("unacked", 0):
                yield self._held(queue, counts.unacked)

    def guesses(self) -> Iterator[str]:
        """For when the broker shows nothing wrong."""
        for error in faults.handler_errors()[:5]:
            yield f"your handler has a bug. It raised {error}"
        if self.wanted.keys() - self.now.keys():
            return
        idle = [name for name, counts in self.now.items() if counts.ready and not counts.consumers]
        idle = [name for name in idle if not self.wanted.get(name, {}).get("ready")]
        queues = self.sandbox.listing("queues")
        timed = {queue["name"] for queue in queues if "x-message-ttl" in queue["arguments"]}
        if timers := [name for name in idle if name in timed]:
            yield f"the messages in {_either(timers)} have a TTL that is longer than the wait."
        elif idle:
            yield f"a consumer is missing, if something should take from {_either(idle)}."
            if any(e.kind == "dead letters" and e.source[1] in idle for e in self.wiring.edges):
                yield "the messages there are to expire, and later than the wait allows."
        if idle and self.traffic["publish"] and not (self.traffic["confirming"] or self.wanted):
            yield "you wait for a confirm. No channel has called confirm_delivery."
        if delivered := self.traffic["deliver_get"]:
            yield (
                f"the wait asks for more than the {_some(delivered, 'message')} delivered, or for "
                "something that they lack. Print what your code collected."
            )
        elif self.now and not any(counts.total for counts in self.now.values()):
            yield (
                "nothing was sent. Or the broker dropped it, because it matched no queue or was "
                "rejected with no dead-letter exchange. See lab.topology()."
            )
        else:
            yield "the wait asks for the wrong thing. Compare it with the figures above."

    def _held(self, queue: str, unacked: int) -> str:
        listed = self.sandbox.listing("consumers", fresh=False, columns="queue.name,prefetch_count")
        limits = [each["prefetch_count"] for each in listed if each["queue"]["name"] == queue]
        held = f"{_some(unacked, 'message')} from {queue!r} went out and got no ack."
        if limits and all(limits) and unacked >= sum(limits):
            held += " That is the whole prefetch, so the broker sends no more."
        return f"{held} Unless your code is still at work, it misses a basic_ack or basic_reject."


def _traffic(sandbox: Sandbox) -> Counter[str]:
    """Totals for the channels that are open, from statistics that may be 5 s old."""
    totals: Counter[str] = Counter()
    path = ("vhosts", sandbox.address.vhost, "channels")
    for channel in sandbox.api.get(*path, fresh=False, columns="name,confirm,message_stats") or ():
        stats = channel.get("message_stats") or {}
        totals.update({name: count for name, count in stats.items() if isinstance(count, int)})
        totals["confirming"] += bool(stats and channel.get("confirm"))
    return totals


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


def _some(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _either(names: list[str]) -> str:
    return " or ".join(map(repr, names))
