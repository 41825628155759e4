"""How a vhost's exchanges and queues are joined, as the broker says."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, Self

from labsupport.errors import LabError
from labsupport.sandbox.base import Facts, Sandbox

Key = tuple[str, str]
"""("exchange", name) or ("queue", name)."""
DEFAULT_EXCHANGE = ("exchange", "")


@dataclass(frozen=True, order=True)
class Edge:
    source: Key
    target: Key
    """It need not exist, unless this is a binding."""
    kind: Literal["binding", "unroutable", "dead letters"]
    keys: tuple[str, ...] = ()
    """What the bindings match, or the routing key that dead letters are given."""


@dataclass(frozen=True)
class Wiring:
    types: dict[Key, str]
    """Such as "direct" or "quorum", for each exchange and queue that exists."""
    edges: list[Edge]

    @classmethod
    def read(cls, sandbox: Sandbox) -> Self:
        exchanges, queues = sandbox.listing("exchanges"), sandbox.listing("queues")
        types = {("exchange", each["name"]): each["type"] for each in exchanges}
        types |= {("queue", each["name"]): each["type"] for each in queues}
        policies = sandbox.policies()

        def settings(facts: Facts, prefix: str = "") -> Facts:
            """An argument wins over the policy."""
            arguments = facts["arguments"].items()
            given = {
                key[len(prefix) :]: value for key, value in arguments if key.startswith(prefix)
            }
            return {**policies.get(facts.get("policy") or "", {}).get("definition", {}), **given}

        edges = _bindings(sandbox.listing("bindings"), types)
        for exchange in exchanges:
            if alternate := settings(exchange).get("alternate-exchange"):
                edges.append(
                    Edge(("exchange", exchange["name"]), ("exchange", alternate), "unroutable")
                )
        for queue in queues:
            source, chosen = ("queue", queue["name"]), settings(queue, "x-")
            dlx, key = chosen.get("dead-letter-exchange"), chosen.get("dead-letter-routing-key")
            if dlx == "" and ("queue", key) in types:
                edges.append(Edge(source, ("queue", str(key)), "dead letters"))
            elif dlx is not None:
                edges.append(Edge(source, ("exchange", dlx), "dead letters", (key,) if key else ()))
        return cls(types, sorted(edges + _default_bindings(types, edges)))

    @property
    def queues(self) -> list[str]:
        return sorted(name for kind, name in self.types if kind == "queue")

    @property
    def own_exchanges(self) -> set[Key]:
        """Those that a program declared."""
        names = (name for kind, name in self.types if kind == "exchange")
        return {("exchange", name) for name in names if name and not name.startswith("amq.")}

    @property
    def unbound_exchanges(self) -> list[str]:
        return sorted(name for _, name in self.own_exchanges - {e.source for e in self.edges})

    def around(self, name: str) -> "Wiring":
        """The queue or the exchange of this name, and its neighbours."""
        centres = {key for key in self.types if key[1] == name}
        if not centres:
            raise LabError(f"There is no queue or exchange named {name!r} to draw around.")
        edges = [edge for edge in self.edges if centres & {edge.source, edge.target}]
        near = centres | {key for edge in edges for key in (edge.source, edge.target)}
        return Wiring({key: kind for key, kind in self.types.items() if key in near}, edges)


def _bindings(bindings: list[Facts], types: dict[Key, str]) -> list[Edge]:
    keys: defaultdict[tuple[Key, Key], set[str]] = defaultdict(set)
    for binding in bindings:
        if binding["source"]:
            source = ("exchange", binding["source"])
            target = (binding["destination_type"], binding["destination"])
            ignores_key = types.get(source) in ("fanout", "headers")
            words = [] if ignores_key else [binding["routing_key"] or '""']
            words += (f"{name}={value}" for name, value in sorted(binding["arguments"].items()))
            keys[source, target].add(" ".join(words))
    return [Edge(*ends, "binding", tuple(sorted(found))) for ends, found in keys.items()]


def _default_bindings(types: dict[Key, str], edges: list[Edge]) -> list[Edge]:
    """Every queue has one. It is left out beside another, and where dead letters come to rest."""
    sources = {edge.source for edge in edges}
    reached = {e.target for e in edges if e.kind == "binding" or e.target not in sources}
    unreached = (key for key in types if key[0] == "queue" and key not in reached)
    return [Edge(DEFAULT_EXCHANGE, key, "binding", (key[1],)) for key in unreached]
