"""Why a wait ran out: what the broker holds, and what that most likely means."""

import contextlib
import difflib
from collections import Counter
from collections.abc import Callable, Iterator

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
        now = self._counts
        lines = [f"Queue {queue!r}: {_describe(counts)}" for queue, counts in now.items()]
        try:
            sandbox = self._inventory().sandbox
            sandbox.raise_if_capped()
            traffic = _traffic(sandbox)
            causes = [*_routing_faults(sandbox, traffic), *_holdups(sandbox, traffic, earlier, now)]
            lines += [f"Likely cause: {each}" for each in causes] or _guesses(traffic, now)
        except LabError as error:
            lines.append(str(error))
        return lines


def _describe(counts: Counts) -> str:
    consumers = f"{counts.consumers} consumer{'s' * (counts.consumers != 1)}"
    return f"{counts.ready:,} ready, {counts.unacked:,} unacked, {consumers}"


def _traffic(sandbox: Sandbox) -> Counter[str]:
    """Totals for the channels that are open, from statistics that may be 5 s old."""
    totals: Counter[str] = Counter()
    path = ("vhosts", sandbox.address.vhost, "channels")
    for channel in sandbox.api.get(*path, fresh=False, columns="name,confirm,message_stats") or ():
        stats = channel.get("message_stats") or {}
        totals.update({name: count for name, count in stats.items() if isinstance(count, int)})
        totals["confirming"] += bool(stats and channel.get("confirm"))
    return totals


def _routing_faults(sandbox: Sandbox, traffic: Counter[str]) -> Iterator[str]:
    for resource in sandbox.api.alarms():
        yield f"The broker has a {resource} alarm, and takes no messages until that is over."
    wiring = Wiring.read(sandbox)
    if unrouted := traffic["drop_unroutable"] + traffic["return_unroutable"]:
        unbound = " or ".join(map(repr, wiring.unbound_exchanges))
        fix = "Compare the routing key with the queue's name, or with its binding key."
        yield f"No queue took {_messages(unrouted)}. {fix}" + (
            unbound and f" Nothing is bound to the exchange {unbound}: see queue_bind."
        )
    yield from filter(None, (_dead_end(edge, wiring) for edge in wiring.edges))
    known = QUEUE_ARGUMENTS.split()
    for queue in sandbox.listing("queues"):
        for given in queue["arguments"].keys() - known:
            for meant in difflib.get_close_matches(given, known, 1, 0.8):
                yield f"The broker ignores {given!r} on {queue['name']!r}. Write {meant!r}."


def _holdups(
    sandbox: Sandbox, traffic: Counter[str], earlier: dict[str, Counts], now: dict[str, Counts]
) -> Iterator[str]:
    handled = traffic["ack"] + sum(counts.total for counts in now.values())
    if traffic["redeliver"] > 30 + 2 * handled:  # More than a crash or two would explain.
        yield "Messages are delivered again and again. Does a callback requeue one for ever?"
        return
    for queue, counts in now.items():
        if earlier.get(queue, counts) != counts:
            yield f"{queue!r} is still moving. It may only need a longer timeout."
        elif counts.unacked:
            yield _held(sandbox, queue, counts)


def _guesses(traffic: Counter[str], now: dict[str, Counts]) -> list[str]:
    """For when the broker shows nothing wrong."""
    if errors := faults.handler_errors():
        return [f"Perhaps your handler has a bug. It raised {each}" for each in errors[:5]]
    idle = [repr(queue) for queue, counts in now.items() if counts.ready and not counts.consumers]
    guesses = []
    if idle:
        guesses.append(f"a consumer is missing, since nothing takes from {' or '.join(idle)}.")
        if traffic["publish"] and not traffic["confirming"]:
            guesses.append("you wait for a confirm, and no channel has called confirm_delivery.")
    elif delivered := traffic["deliver_get"]:
        guesses.append(
            f"the condition asks for more than the {_messages(delivered)} delivered, or for "
            "something that they lack, such as an ID. Print what your callback collected."
        )
    elif now:
        guesses.append(
            "nothing was sent. Or the broker dropped it, because it matched no queue or was "
            "rejected with no dead-letter exchange. See lab.topology()."
        )
    return [f"Perhaps {each}" for each in guesses]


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
