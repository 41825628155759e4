"""Put a definitions file in the lab's vhost, and say what had to differ."""

import re
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from labsupport.broker.management import RefusedError
from labsupport.errors import LabError
from labsupport.sandbox.base import OWN_PREFIX, Facts, Sandbox
from labsupport.sandbox.definitions import Definitions
from labsupport.sandbox.wiring import EXCHANGE_TYPES, a_few, paragraph

# A policy keeps these alone, so that no plugin's key can make this broker call another.
LOCAL_KEYS = re.compile(
    "alternate-exchange|consumer-timeout|dead-letter-.*|delayed-retry-.*|delivery-limit|expires|"
    "initial-cluster-size|max-(age|length.*|in-memory-.*)|message-ttl|overflow|stream-.*-bytes|"
    "queue-(mode|version|leader-locator)|target-group-size"
)
SINGULARS = {
    "queues": "queue",
    "exchanges": "exchange",
    "bindings": "binding",
    "policies": "policy",
}
SPARE_QUEUES = 3  # For the lab's own use.


@dataclass(repr=False)
class Loaded:
    vhost: str | None
    names: dict[str, list[str]] = field(default_factory=dict)
    """What was loaded, under "queues", "exchanges", "bindings" and "policies"."""
    notes: dict[str, list[str]] = field(default_factory=dict)
    """Each thing that was left out or adapted, under the reason."""

    def __repr__(self) -> str:
        sizes = ((len(self.names[kind]), one, kind) for kind, one in SINGULARS.items())
        counts = ", ".join(f"{n:,} {one if n == 1 else many}" for n, one, many in sizes)
        origin = f" from the vhost {self.vhost!r}" if self.vhost else ""
        notes = (paragraph(f"- {why}: {a_few(who)}") for why, who in sorted(self.notes.items()))
        return "\n".join([f"Loaded{origin}: {counts}.", *notes])


def load(sandbox: Sandbox, definitions: Definitions, *, transient: bool = False) -> Loaded:
    """It adds to what the vhost holds. What the broker refuses is left out, and the rest loaded.

    With `transient`, a queue that is not durable stays so, which the broker must permit.
    """
    loader, entries = _Loader(sandbox, definitions, transient), definitions.entries
    loader.require_room()
    for kind, count in Counter(definitions.others).items():
        caveat = ". Their limits are not examined" * (kind == "operator_policy")
        loader.note(f"Left out, as logins and parameters always are{caveat}", f"{kind} ({count})")
    loader.set_default_queue_type()
    # Policies come first, since each one makes the broker look at every queue again.
    loader.add_all("policies", entries["policies"], loader.add_policy, threads=1)
    loader.add_all("exchanges", entries["exchanges"], loader.add_exchange)
    loader.add_all("queues", entries["queues"], loader.add_queue)
    loader.add_all("bindings", entries["bindings"], loader.add_binding)
    return loader.loaded


class _Loader:
    """Over HTTP, which takes arguments as the file has them, and survives a refusal."""

    def __init__(self, sandbox: Sandbox, definitions: Definitions, transient: bool) -> None:
        self.sandbox, self.definitions, self.transient = sandbox, definitions, transient
        self.api, self.vhost = sandbox.api, sandbox.address.vhost
        self.loaded = Loaded(definitions.vhost)

    def note(self, why: str, name: str) -> None:
        self.loaded.notes.setdefault(why, []).append(name)

    def require_room(self) -> None:
        queues = self.definitions.entries["queues"] + self.sandbox.listing("queues", columns="name")
        needed = len({each["name"] for each in queues}) + SPARE_QUEUES
        for limits in self.api.get("vhost-limits", self.vhost) or ():
            if 0 <= (cap := limits["value"].get("max-queues", -1)) < needed:
                raise LabError(
                    f"Nothing was loaded. This vhost may hold {cap} queues, and would need "
                    f"{needed:,}. Unset RABBITLAB_URL to load the file on your own broker."
                )

    def set_default_queue_type(self) -> None:
        """So that a program which declares a loaded queue with no type gets no 406."""
        if (kind := self.definitions.default_queue_type) != "classic":
            try:
                tags = ",".join(self.api.get("vhosts", self.vhost)["tags"])
                self.api.put("vhosts", self.vhost, body={"tags": tags, "default_queue_type": kind})
            except RefusedError:
                self.note("Given to the file's queues alone, as the vhost's default type", kind)

    def add_all(
        self, kind: str, entries: list[Facts], add: Callable[[str, Facts], bool], threads: int = 8
    ) -> None:
        def attempt(entry: Facts) -> str | None:
            name: str = entry.get("name", "")
            if kind == "bindings":
                name = f"{entry['source']} -> {entry['destination']}"
            if entry.get("destination", name).startswith(OWN_PREFIX) or name in (".", ".."):
                self.note("Left out, as the lab cannot use the name", name)
                return None
            try:
                return name if add(name, entry) else None
            except RefusedError as refusal:
                if not refusal.reason:
                    raise
                self.note(f"Left out of the {kind}, as {_why(refusal.reason)}", name)
                return None

        # As in the broker's own import, the first of two with one name wins.
        distinct = {each.get("name", repr(each)): each for each in reversed(entries)}
        with ThreadPoolExecutor(threads) as pool:
            self.loaded.names[kind] = sorted(filter(None, pool.map(attempt, distinct.values())))

    def add_policy(self, name: str, policy: Facts) -> bool:
        given = policy["definition"]
        kept = {key: value for key, value in given.items() if LOCAL_KEYS.fullmatch(key)}
        for key in given.keys() - kept.keys():
            why = "RabbitMQ 4 has no mirrored queues"
            if not key.startswith(("ha-", "queue-master-")):
                why = "it is a plugin's, and may reach another host"
            self.note(f"A policy's key was dropped, as {why}", f"{key} in {name}")
        if "ha-mode" in given:  # Like ha-mode, this keeps the policy off quorum queues and streams.
            kept.setdefault("queue-mode", "default")
        # Only one policy applies to a queue, so an emptied one must stay, to keep the others off.
        kept = kept or {"queue-leader-locator": "client-local"}
        try:
            self.sandbox.set_policy(name, policy | {"definition": kept})
        except RefusedError:
            raise
        except LabError:
            self.note("Left out, as a seat sets no policy. Routes and risks will differ", name)
            return False
        return True

    def add_exchange(self, name: str, exchange: Facts) -> bool:
        if not name or name.startswith("amq."):
            self.note("Left out, as the broker makes such exchanges itself", name or "(default)")
            return False
        if (kind := exchange["type"]) not in EXCHANGE_TYPES:
            inner = exchange["arguments"].get("x-delayed-type")
            exchange = exchange | {"type": inner if inner in EXCHANGE_TYPES else "fanout"}
            self.note(f"Made a plain {exchange['type']} exchange, as {kind} is a plugin's", name)
        self._declare("exchanges", name, exchange)
        return True

    def add_queue(self, name: str, queue: Facts) -> bool:
        if not name or name.startswith("amq."):
            self.note("Left out, as only the broker may give a queue such a name", name or '""')
            return False
        arguments = dict(queue["arguments"])
        if arguments.get("x-queue-type", "undefined") == "undefined":
            is_lasting = queue["durable"] and not queue["auto_delete"]
            kind = self.definitions.default_queue_type if is_lasting else "classic"
            arguments["x-queue-type"] = kind
        durable = queue["durable"] or not self.transient
        self._declare("queues", name, queue | {"durable": durable, "arguments": arguments})
        if durable != queue["durable"]:
            self.note("Made durable, as RabbitMQ 4.3 demands. Yours is lost in a restart", name)
        if "x-expires" in arguments:
            self.note("Kept with x-expires, so it goes from here too when it lies unused", name)
        return True

    def add_binding(self, name: str, binding: Facts) -> bool:
        if not binding["source"]:  # Every queue has this one already.
            return False
        if not (binding["destination"].strip(".") and binding["source"].strip(".")):
            self.note("Left out, as the lab cannot use the name", name)
            return False
        self.api.bind(self.vhost, binding)
        return True

    def _declare(self, kind: str, name: str, body: Facts) -> None:
        try:
            self.api.put(kind, self.vhost, name, body=body)
        except RefusedError as refusal:
            named = re.match(r"invalid (?:type '\w+' for )?arg '([^']*)'", refusal.reason)
            arguments = dict(body["arguments"])
            if not named or arguments.pop(named[1], None) is None:
                raise
            self._declare(kind, name, body | {"arguments": arguments})
            self.note(f"Loaded without {named[1]}, which this broker refuses there", name)


def _why(reason: str) -> str:
    """Without the names in it, so that refusals of one sort share a line."""
    if reason.startswith("inequivalent"):
        return "the vhost has it with other settings, until lab.reset()"
    if re.match("no (queue|exchange) ", reason):
        return "one end does not exist"
    words = re.sub(r" (for queue|in vhost) '[^']*'|\{.*", "", reason, flags=re.DOTALL).split()
    return f'the broker says "{" ".join(words)[:100]}"'
