"""Where a vhost would lose or hoard messages, by its settings and by experiment."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from labsupport.sandbox.base import Facts, Sandbox
from labsupport.sandbox.probing import NOWHERE, Probe, Router, Scratch, scratch_space
from labsupport.sandbox.wiring import DEFAULT_DELIVERY_LIMIT, paragraph, settings
from labsupport.waiting import WaitTimeoutError, poll

LISTED = 5
ANY = "any"  # Stands for a part of a routing key that the publisher chooses.
UNROUTED = "such a message, published through a copy of the bindings, reached no queue"
# For each kind of risk: what happens, and the lesson that teaches the fix.
KINDS = {
    "unbound exchange": ("What it is sent is confirmed and dropped", "07"),
    "dead end": ("Dead letters reach no queue, and are dropped", "11"),
    "dead-letter loop": ("What expires or overflows is sent back to it alone, and dropped", "11"),
    "drops the head": ("When full it drops its oldest message, with no dead-letter exchange", "07"),
    "expires messages": ("A message past its TTL is dropped, with no dead-letter exchange", "11"),
    "delivery limit": ("A poison message is dropped, with no dead-letter exchange", "11"),
    "deletes itself": ("When no longer used it goes, and its messages are not dead-lettered", "03"),
    "lost alternate": ("Its alternate exchange leads to no queue, and so catches nothing", "04"),
    "possible dead end": ("Dead letters are dropped unless their key or headers match", "11"),
    "held dead letters": ("Dead letters reach no queue, so they pile up in this one", "11"),
    "endless stream": ("It has no limit of age or size, so it grows until the disk is full", "21"),
}


class Risk(NamedTuple):
    kind: str
    where: str
    detail: str
    shown: str = ""
    """What an experiment showed. Empty if the risk is only read from the settings."""

    @property
    def what(self) -> str:
        return KINDS[self.kind][0]

    @property
    def lesson(self) -> str:
        return KINDS[self.kind][1]


class Risks(list[Risk]):
    """Its text has a paragraph for each kind, which names the first few places."""

    def __repr__(self) -> str:
        lines = [f"Risks found: {len(self):,}. What your programs do is not examined."]
        for kind, (what, lesson) in KINDS.items():
            places = defaultdict(list)
            for risk in self:
                if risk.kind == kind:
                    places[risk.shown].append(f"{risk.where}: {risk.detail}")
            if places:
                lines += ["", paragraph(f"{kind.capitalize()} (lesson {lesson}). {what}.")]
            for shown, where in sorted(places.items()):
                proof = f"Shown: {shown}." if shown else "Not shown: read from the settings."
                more = [f"and {len(where) - LISTED:,} more"] * (len(where) > LISTED)
                lines += [paragraph(f"- {place}") for place in where[:LISTED] + more]
                lines.append(paragraph(f"  {proof}"))
        return "\n".join(lines)


def find(sandbox: Sandbox) -> Risks:
    router, policies = Router(sandbox), sandbox.policies()
    queues = {
        each["name"]: settings(each, policies, "x-") | {k: each[k] for k in ("type", "auto_delete")}
        for each in sandbox.listing("queues")
    }
    found = [*_of_exchanges(router), *_of_dead_letters(router, queues)]
    with scratch_space(sandbox) as scratch:
        twins = _Twins(scratch)
        found += [risk for name, queue in queues.items() for risk in _of_queue(name, queue, twins)]
    return Risks(sorted(found))


def _leads_nowhere(router: Router, exchange: str) -> bool:
    """Whatever the message."""
    return all(each["destination_type"] != "queue" for each in router.downstream(exchange)[1])


def _of_exchanges(router: Router) -> Iterator[Risk]:
    targets = {each["destination"] for found in router.bindings.values() for each in found}
    unbound = []
    for name, exchange in router.exchanges.items():
        if not name or name.startswith("amq.") or (exchange["internal"] and name not in targets):
            continue
        alternate = router.alternates[name]
        if not router.bindings[name] and _leads_nowhere(router, name):
            unbound.append(name)
        elif alternate is not None and _leads_nowhere(router, alternate):
            # Behind a catch-all, the alternate exchange is never needed.
            kind, keys = exchange["type"], [each["routing_key"] for each in router.bindings[name]]
            if not (kind == "fanout" or (kind == "topic" and "#" in keys)):
                yield Risk("lost alternate", name, f"to {alternate!r}")
    for name, queues in zip(unbound, router.routes([Probe(n, ANY) for n in unbound]), strict=True):
        if not queues:
            yield Risk("unbound exchange", name, "no binding", UNROUTED)


def _of_dead_letters(router: Router, queues: dict[str, Facts]) -> Iterator[Risk]:
    arrivals = _keys_on_arrival(router)
    letters: dict[str, dict[Probe, bool]] = {}
    for name, queue in queues.items():
        if (dlx := queue.get("dead-letter-exchange")) is not None:
            own = queue.get("dead-letter-routing-key")
            keys = (arrivals[name] or {name: True}) if own is None else {own: True}
            letters[name] = {Probe(dlx, key): is_sure for key, is_sure in sorted(keys.items())}
    probes = list({probe for each in letters.values() for probe in each})
    reached = dict(zip(probes, router.routes(probes), strict=True))
    is_blind = functools.cache(lambda dlx: _leads_nowhere(router, dlx))
    reads_headers = functools.cache(
        lambda dlx: any(router.exchanges[x]["type"] == "headers" for x in router.downstream(dlx)[0])
    )
    for name, tried in letters.items():
        queue, dlx = queues[name], queues[name]["dead-letter-exchange"]
        sure = [probe for probe, is_sure in tried.items() if is_sure and not reads_headers(dlx)]
        lost = [probe for probe in (tried if is_blind(dlx) else sure) if not reached[probe]]
        is_held = queue.get("dead-letter-strategy") == "at-least-once" and not _drops_head(queue)
        kind = "held dead letters" if is_held and queue["type"] == "quorum" else "dead end"
        if dlx not in router.exchanges:
            yield Risk(kind, name, f"to {dlx!r}, which does not exist")
        elif lost:
            yield Risk(kind, name, f"to {dlx!r} with the key {lost[0].key!r}", UNROUTED)
        elif not all(reached[probe] for probe in tried):
            yield Risk("possible dead end", name, f"to {dlx!r}")
        elif any(reached[probe] == [name] for probe in sure) and (
            "message-ttl" in queue or (_limit(queue) and _drops_head(queue))
        ):
            yield Risk("dead-letter loop", name, f"through {dlx!r}")


def _keys_on_arrival(router: Router) -> defaultdict[str, dict[str, bool]]:
    """A key that each binding lets in, and whether it is sure, or only an example."""
    keys: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for source, bindings in router.bindings.items():
        for each in bindings:
            if source and each["destination_type"] == "queue":
                kind, key = router.exchanges[source]["type"], each["routing_key"]
                wild = {"*": ANY, "#": f"{ANY}.{ANY}"} if kind == "topic" else {}
                example = ".".join(wild.get(word, word) for word in key.split("."))
                is_sure = kind in ("direct", "topic") and example == key
                known = keys[each["destination"]]
                known[example] = is_sure or known.get(example, False)
    return keys


def _limit(queue: Facts) -> str | None:
    return next((key for key in ("max-length", "max-length-bytes") if key in queue), None)


def _drops_head(queue: Facts) -> bool:
    # A quorum queue accepts reject-publish-dlx, and then drops the head all the same.
    refusing = ("reject-publish", "reject-publish-dlx")[: 1 if queue["type"] == "quorum" else 2]
    return queue.get("overflow") not in refusing


def _of_queue(name: str, queue: Facts, twins: "_Twins") -> Iterator[Risk]:
    kind = queue["type"]
    if kind == "stream":
        if not queue.keys() & {"max-age", "max-length-bytes"}:
            yield Risk("endless stream", name, "no retention")
        return
    if "expires" in queue or queue["auto_delete"]:
        detail = "auto-delete" if queue["auto_delete"] else f"expires {queue['expires']}"
        yield Risk("deletes itself", name, detail)
    if "dead-letter-exchange" in queue:
        return
    if (limit := _limit(queue)) and _drops_head(queue):
        shown = twins.overfill(kind, limit, queue.get("overflow", "drop-head"))
        yield Risk("drops the head", name, f"{limit} {queue[limit]}", shown)
    if "message-ttl" in queue:
        detail = f"message-ttl {queue['message-ttl']}"
        yield Risk("expires messages", name, detail, twins.outwait(kind))
    if kind != "quorum":
        return
    if not isinstance(tries := queue.get("delivery-limit"), int):
        detail = f"{DEFAULT_DELIVERY_LIMIT} by default"
        yield Risk("delivery limit", name, detail, twins.keep_rejecting(None))
    elif tries >= 0:
        yield Risk("delivery limit", name, f"delivery-limit {tries}", twins.keep_rejecting(2))


class _Twins:
    """Experiments on a scratch queue. Each gives what it showed, or nothing if it lost no message.

    Queues whose shortened settings are the same share one.
    """

    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._channel = scratch, scratch.channel
        self.overfill = functools.cache(self._overfill)
        self.outwait = functools.cache(self._outwait)
        self.keep_rejecting = functools.cache(self._keep_rejecting)

    @contextlib.contextmanager
    def _twin(self, kind: str, arguments: Facts, messages: int) -> Iterator[str]:
        name = f"{self._scratch.prefix}{kind}{arguments}"
        # It expires in case the kernel dies meanwhile.
        fixed = {"x-queue-type": kind, "x-dead-letter-exchange": NOWHERE, "x-expires": 120_000}
        self._channel.queue_declare(name, durable=True, arguments=arguments | fixed, timeout=60)
        self._scratch.publish([Probe("", name)] * messages)
        yield name
        self._channel.queue_delete(name, timeout=60)

    def _overfill(self, kind: str, limit: str, overflow: str) -> str:
        with self._twin(kind, {f"x-{limit}": 2, "x-overflow": overflow}, 3) as twin:
            left = [self._channel.basic_get(twin, auto_ack=True)[2] for _ in range(3)]
        if self._scratch.nacked or left != [b"2", b"3", None]:
            return ""
        return f"a {kind} twin with room for two took messages 1, 2 and 3, and kept 2 and 3"

    def _outwait(self, kind: str) -> str:
        with self._twin(kind, {"x-message-ttl": 50}, 1) as twin:
            look = functools.partial(self._channel.queue_declare, twin, passive=True)
            with contextlib.suppress(WaitTimeoutError):
                poll(lambda: not look().method.message_count, 10, str)
            if self._scratch.nacked or self._channel.basic_get(twin, auto_ack=True)[0]:
                return ""
        return f"a {kind} twin with a TTL of 50 ms confirmed a message, which then went unread"

    def _keep_rejecting(self, limit: int | None) -> str:
        expected, deliveries = (limit or DEFAULT_DELIVERY_LIMIT) + 1, 0
        with self._twin("quorum", {"x-delivery-limit": limit} if limit else {}, 1) as twin:
            while deliveries <= expected and (method := self._channel.basic_get(twin)[0]):
                self._channel.basic_reject(method.delivery_tag, requeue=True)
                deliveries += 1
        if deliveries != expected:
            return ""
        twin = f"a twin with a limit of {limit}" if limit else "a twin with no limit set"
        return f"{twin} dropped a requeued message after {deliveries} deliveries"
