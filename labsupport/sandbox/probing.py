"""Real publishes that leave a lesson's queues alone, because they go to scratch copies."""

import contextlib
import uuid
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pika
from pika.exceptions import AMQPError

from labsupport import faults
from labsupport.broker import handshake
from labsupport.broker.management import RefusedError
from labsupport.errors import LabError
from labsupport.sandbox.base import OWN_PREFIX, Facts, Sandbox
from labsupport.sandbox.wiring import EXCHANGE_TYPES, settings, similar
from labsupport.waiting import poll

GATE = f"{OWN_PREFIX}gate"
# An argument beats a policy, so this keeps a policy from passing a probe on to the lesson's queues.
NOWHERE = f"{OWN_PREFIX}nowhere"


class Probe(NamedTuple):
    exchange: str
    key: str
    headers: Facts | None = None


class Scratch:
    """A channel with confirms. What is declared under `prefix` is hidden, and removed later."""

    def __init__(self, channel: Any) -> None:
        self.channel, self.prefix = channel, f"{OWN_PREFIX}{uuid.uuid4().hex}."
        self.nacked = False
        self._sent = self._answered = 0
        self._returned: set[bytes] = set()
        channel.add_on_return_callback(lambda *message: self._returned.add(message[-1]))
        channel.confirm_delivery(self._on_answer)

    def publish(self, probes: list[Probe]) -> list[bool]:
        """Whether each one reached a queue. Their bodies are 1, 2, 3 and so on."""
        self._returned, self.nacked = set(), False
        bodies = [b"%d" % number for number in range(1, len(probes) + 1)]
        for (exchange, key, headers), body in zip(probes, bodies, strict=True):
            properties = pika.BasicProperties(headers=headers)
            self.channel.basic_publish(exchange, key, body, properties, mandatory=True)
        self._sent += len(probes)

        def is_answered() -> bool:  # Every return comes before the last publish's confirm.
            faults.raise_first()
            return self._answered >= self._sent

        poll(is_answered, 30, lambda: "The broker takes no messages. Has it an alarm?")
        return [body not in self._returned for body in bodies]

    def _on_answer(self, frame: Any) -> None:
        self.nacked |= isinstance(frame.method, pika.spec.Basic.Nack)
        self._answered = max(self._answered, frame.method.delivery_tag)


@contextlib.contextmanager
def scratch_space(sandbox: Sandbox) -> Iterator[Scratch]:
    api, vhost = sandbox.api, sandbox.address.vhost
    with handshake.brief_channel(sandbox.address) as channel:
        scratch = Scratch(channel)
        try:
            yield scratch
        except AMQPError as error:
            raise faults.closed_by(error) from None
        finally:
            for kind in ("queues", "exchanges"):
                for each in api.get(kind, vhost, columns="name") or ():
                    if each["name"].startswith(scratch.prefix):
                        with contextlib.suppress(RefusedError):  # It is going by itself.
                            api.delete(kind, vhost, each["name"])


class Router:
    """Publishes through a copy of the exchanges and bindings that the vhost has now.

    In the copy a headers exchange, a gate, stands for each queue. It lets through only a probe that
    names it, and all gates lead to one queue. So a probe that is not returned has reached its gate,
    whatever the real queue would do with a message.
    """

    def __init__(self, sandbox: Sandbox, *as_it_was: list[Facts]) -> None:
        """Give it the exchanges and the bindings of an earlier moment to use those instead."""
        self._sandbox, policies = sandbox, sandbox.policies()
        exchanges, bindings = as_it_was or map(sandbox.listing, ("exchanges", "bindings"))
        self.exchanges = {each["name"]: each for each in exchanges}
        self.alternates: dict[str, Any] = {
            name: settings(each, policies).get("alternate-exchange")
            for name, each in self.exchanges.items()
        }
        self.bindings: defaultdict[str, list[Facts]] = defaultdict(list)
        for binding in bindings:
            self.bindings[binding["source"]].append(binding)

    def route(self, exchange: str, key: str, headers: Facts | None) -> list[str]:
        if exchange not in self.exchanges:
            hint = similar(str(exchange), self.exchanges)
            raise LabError(f'There is no exchange named {exchange!r}.{hint} The default one is "".')
        if self.exchanges[exchange]["internal"]:
            raise LabError(
                f"The exchange {exchange!r} is internal, so no client may publish to it. Start "
                f"from one that leads to it: see lab.topology(around={exchange!r})."
            )
        try:
            pika.spec.Basic.Publish(routing_key=key).encode()
            pika.BasicProperties(headers={**(headers or {})}).encode()
        except (AMQPError, AssertionError, TypeError) as error:
            raise LabError(
                "A routing key is a text of up to 255 bytes, and headers are a dictionary that "
                f"pika can send. It said: {error!r}"
            ) from None
        return self.routes([Probe(exchange, key, headers)])[0]

    def downstream(self, exchange: str, probe: Probe | None = None) -> tuple[set[str], list[Facts]]:
        """The exchanges and the bindings that this probe, or else any message, might pass."""
        words = _words(probe) if probe else None
        waiting, seen, bindings = [exchange], set(), []
        while waiting:
            if (name := waiting.pop()) in self.exchanges and name not in seen:
                seen.add(name)
                found = self.bindings[name]
                if words and self.exchanges[name]["type"] in ("direct", "topic"):
                    # Only for speed: a binding with a word that the key lacks cannot match.
                    found = [b for b in found if words.issuperset(b["routing_key"].split("."))]
                bindings += found
                waiting += [b["destination"] for b in found if b["destination_type"] != "queue"]
                waiting += [self.alternates[name]] * (self.alternates[name] is not None)
        return seen, bindings

    def routes(self, probes: list[Probe]) -> list[list[str]]:
        """For each probe, the queues that it reaches."""
        paths = [self.downstream(probe.exchange, probe) for probe in probes]
        bindings = {id(each): each for _, found in paths for each in found}.values()
        ways_in = defaultdict(list)
        for each in filter(_is_to_queue, bindings):
            ways_in[each["destination"]].append(
                repr((each["source"], each["routing_key"], each["arguments"]))
            )
        # Queues that are bound alike share a gate.
        alike: dict[str, int] = {}
        gates = {q: alike.setdefault(str(sorted(ways)), len(alike)) for q, ways in ways_in.items()}
        candidates = [{b["destination"] for b in found if _is_to_queue(b)} for _, found in paths]
        # With no gate to try, it is still published, to none.
        asked = [
            (number, gate)
            for number, queues in enumerate(candidates)
            for gate in {gates[queue] for queue in queues} or {-1}
            if probes[number].exchange in self.exchanges
        ]
        with scratch_space(self._sandbox) as scratch:
            passed = {name for seen, _ in paths for name in seen}
            copies = self._copy(scratch, passed, list(bindings), gates)
            sent = [
                Probe(copies[probe.exchange], probe.key, {**(probe.headers or {}), GATE: gate})
                for probe, gate in ((probes[number], gate) for number, gate in asked)
            ]
            arrived = {pair for pair, has in zip(asked, scratch.publish(sent), strict=True) if has}
            scratch.channel.queue_delete(scratch.prefix, timeout=60)  # The gates go with it.
        return [
            sorted(queue for queue in queues if (number, gates[queue]) in arrived)
            for number, queues in enumerate(candidates)
        ]

    def _copy(
        self, scratch: Scratch, exchanges: set[str], bindings: list[Facts], gates: dict[str, int]
    ) -> dict[str, str]:
        channel, end = scratch.channel, scratch.prefix
        arguments = {"x-max-length": 0, "x-overflow": "drop-head", "x-queue-type": "classic"}
        channel.queue_declare(
            end, exclusive=True, arguments=arguments | {"x-dead-letter-exchange": NOWHERE}
        )

        def declare(name: str, kind: str, alternate: str = NOWHERE) -> None:
            arguments = {"alternate-exchange": alternate}
            channel.exchange_declare(name, kind, auto_delete=True, arguments=arguments)

        copies = {name: f"{end}copy{number}" for number, name in enumerate(exchanges)}
        for name, copy in copies.items():
            kind = self.exchanges[name]["type"]
            alternate = copies.get(self.alternates[name], NOWHERE)
            declare(copy, kind if kind in EXCHANGE_TYPES else "fanout", alternate)
        for gate in set(gates.values()):
            declare(f"{end}{gate}", "headers")
            channel.queue_bind(end, f"{end}{gate}", "", {GATE: gate})
        copied = {}
        for each in bindings:
            to = each["destination"]
            ends = {"destination": f"{end}{gates[to]}" if _is_to_queue(each) else copies[to]}
            ends |= {"source": copies[each["source"]], "destination_type": "exchange"}
            copied[repr(each | ends)] = each | ends
        for binding in copied.values():
            self._sandbox.api.bind(self._sandbox.address.vhost, binding)
        return copies


def _is_to_queue(binding: Facts) -> bool:
    return bool(binding["destination_type"] == "queue")


def _words(probe: Probe) -> set[str] | None:
    """None if it has more keys than one, as the headers CC and BCC give."""
    if {"CC", "BCC"} & set(probe.headers or ()):
        return None
    return {*probe.key.split("."), "*", "#"}
