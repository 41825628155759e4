"""How a vhost's exchanges and queues are joined, as the broker says."""

import difflib
import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal, Self

from labsupport.errors import LabError
from labsupport.sandbox.base import Facts, Sandbox

Key = tuple[str, str]
"""("exchange", name) or ("queue", name)."""
DEFAULT_EXCHANGE = ("exchange", "")
EXCHANGE_TYPES = ("direct", "fanout", "headers", "topic")
REST = "rest"
"""In place of "queue" or "exchange", for one box that stands for many."""
CLIENT = "client"
"""In place of them too, for a publisher or a consumer in a replay."""
CROWD = 10
DEFAULT_DELIVERY_LIMIT = 20
LIMITS = {
    "message-ttl": "TTL {:,} ms",
    "max-length": "limit {:,}",
    "max-length-bytes": "limit {:,} bytes",
    "overflow": "{}",
    "delivery-limit": "delivery limit {:,}",
    "expires": "expires after {:,} ms",
}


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
    settings: dict[Key, Facts]
    """What is in force on each queue."""

    @classmethod
    def read(cls, sandbox: Sandbox) -> Self:
        """The lists are not of one moment, and a queue that goes leaves its own list first."""
        exchanges, queues, bindings = map(sandbox.listing, ("exchanges", "queues", "bindings"))
        there = {("exchange", each["name"]) for each in exchanges}
        there |= {("queue", each["name"]) for each in queues}
        whole = [each for each in bindings if there.issuperset(ends_of(each))]
        return cls.of(sandbox.policies(), exchanges, queues, whole)

    @classmethod
    def of(
        cls,
        policies: dict[str, Facts],
        exchanges: list[Facts],
        queues: list[Facts],
        bindings: list[Facts],
    ) -> Self:
        types = {("exchange", each["name"]): each["type"] for each in exchanges}
        types |= {("queue", each["name"]): each["type"] for each in queues}
        edges = _bindings(bindings, types)
        for exchange in exchanges:
            if alternate := settings(exchange, policies).get("alternate-exchange"):
                edges.append(
                    Edge(("exchange", exchange["name"]), ("exchange", alternate), "unroutable")
                )
        in_force = {("queue", each["name"]): settings(each, policies, "x-") for each in queues}
        for source, chosen in in_force.items():
            dlx, key = chosen.get("dead-letter-exchange"), chosen.get("dead-letter-routing-key")
            if dlx == "" and ("queue", key) in types:
                edges.append(Edge(source, ("queue", str(key)), "dead letters"))
            elif dlx is not None:
                edges.append(Edge(source, ("exchange", dlx), "dead letters", (key,) if key else ()))
        return cls(types, sorted(edges + _default_bindings(types, edges)), in_force)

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

    def limits(self, queue: Key) -> list[str]:
        """In words, the settings by which it lets go of messages or refuses them."""
        chosen = self.settings.get(queue, {})
        limits = (name for name in LIMITS if chosen.get(name) not in (None, -1))  # -1 is none.
        return [LIMITS[name].format(chosen[name]) for name in limits]

    def around(self, name: str) -> "Wiring":
        """What has this name, or else fits it as a pattern like "eu.*", and its neighbours."""
        centres = {key for key in self.types if key[1] == name}
        centres = centres or {key for key in self.types if fnmatchcase(key[1], name)}
        if not centres:
            hint = similar(name, (key[1] for key in self.types))
            raise LabError(f"There is no queue or exchange named {name!r} to draw around.{hint}")
        edges = [edge for edge in self.edges if centres & {edge.source, edge.target}]
        near = centres | {key for edge in edges for key in (edge.source, edge.target)}
        types = {key: kind for key, kind in self.types.items() if key in near}
        part = replace(self, types=types, edges=edges)
        return part._folded(centres) if len(near) > 2 * CROWD else part

    def _folded(self, centres: set[Key]) -> "Wiring":
        """Of a crowd that plays one part, the first few stay. One box stands for the rest."""
        parts = defaultdict(set)
        for edge in self.edges:
            parts[edge.source].add(f"sends {edge.kind}")
            parts[edge.target].add(f"takes {edge.kind}")
        crowds = defaultdict(list)
        for key in sorted(self.types.keys() | parts.keys()):
            crowds[key[0], key in centres, frozenset(parts[key])].append(key)
        types = dict(self.types)
        folded: dict[Key, Key] = {}
        for rest in (crowd[CROWD - 2 :] for crowd in crowds.values() if len(crowd) > CROWD):
            box = (REST, f"{rest[0][1]} … {rest[-1][1]}")
            types[box] = f"{len(rest):,} more {rest[0][0]}s"
            folded |= dict.fromkeys(rest, box)
        edges = {
            Edge(folded.get(e.source, e.source), folded.get(e.target, e.target), e.kind)
            if folded.keys() & {e.source, e.target}
            else e
            for e in self.edges
        }
        kept = {key: kind for key, kind in types.items() if key not in folded}
        return replace(self, types=kept, edges=sorted(edges))


def settings(facts: Facts, policies: dict[str, Facts], prefix: str = "") -> Facts:
    """What is in force on a queue or an exchange, under the names that a policy uses."""
    if not facts["name"]:  # A policy can match the default exchange, which takes no notice.
        return {}
    policy = policies.get(facts.get("policy") or "", {}).get("definition", {})
    arguments = facts["arguments"].items()
    given = {key.removeprefix(prefix): value for key, value in arguments if key.startswith(prefix)}
    merged = {**policy, **given}
    # An argument wins, except that the lower of two limits does, and a quorum queue's policy.
    for key in policy.keys() & given.keys():
        both = (policy[key], given[key])
        if all(isinstance(each, int) for each in both):
            merged[key] = min(both) if min(both) >= 0 else max(both)  # -1 means no limit.
        elif key == "overflow" and facts["type"] == "quorum":
            merged[key] = policy[key]
    return merged


def ends_of(binding: Facts) -> tuple[Key, Key]:
    return ("exchange", binding["source"]), (binding["destination_type"], binding["destination"])


def plain_name(name: str) -> str:
    """Without the part that the broker made up, which differs from run to run."""
    return "amq.gen-…" if name.startswith("amq.gen-") else name


def similar(name: str, names: Iterable[str]) -> str:
    """A sentence to add to an error about a name that does not exist."""
    known = {each for each in names if each and not each.startswith("amq.")}
    close = difflib.get_close_matches(name, known)
    return f" Try {a_few(close or known)}." if known else " Declare it, or load a file, first."


def a_few(names: Collection[str]) -> str:
    more = f" and {len(names) - CROWD:,} more" * (len(names) > CROWD)
    return ", ".join(sorted(names)[:CROWD]) + more


def paragraph(text: str) -> str:
    return textwrap.fill(text, 88, subsequent_indent="  ", break_on_hyphens=False)


def _bindings(bindings: list[Facts], types: dict[Key, str]) -> list[Edge]:
    keys: defaultdict[tuple[Key, Key], set[str]] = defaultdict(set)
    for binding in bindings:
        if binding["source"]:
            source, target = ends_of(binding)
            ignores_key = types.get(source) in ("fanout", "headers")
            words = [] if ignores_key else [binding["routing_key"] or '""']
            words += (f"{name}={value}" for name, value in sorted(binding["arguments"].items()))
            keys[source, target].add(" ".join([*words, *binding.get("notes", ())]))
    return [Edge(*ends, "binding", tuple(sorted(found))) for ends, found in keys.items()]


def _default_bindings(types: dict[Key, str], edges: list[Edge]) -> list[Edge]:
    """Every queue has one. It is left out beside another, and where dead letters come to rest."""
    sources = {edge.source for edge in edges}
    reached = {e.target for e in edges if e.kind == "binding" or e.target not in sources}
    unreached = (key for key in types if key[0] == "queue" and key not in reached)
    return [Edge(DEFAULT_EXCHANGE, key, "binding", (key[1],)) for key in unreached]
