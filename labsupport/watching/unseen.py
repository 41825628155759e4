"""What no frame shows: a queue that had a message and let go of it by itself."""

from labsupport.sandbox.base import Sandbox
from labsupport.sandbox.probing import Probe, Router
from labsupport.watching.copies import Copy, Sent
from labsupport.watching.history import History
from labsupport.watching.watch import TICK, Recording, moment


def add_unseen(sent: list[Sent], recording: Recording, history: History, sandbox: Sandbox) -> None:
    """While the bindings are as they were, the broker can be asked where a message went."""
    asked: list[tuple[Sent, set[str]]] = []
    for each in sent:
        frame, time = each.frame, moment(each.frame)
        exchange, key = frame.method.exchange, frame.method.routing_key
        was_ignored = not frame.arrived or (each.closed_with and not each.copies)
        if was_ignored or each.trip.got("Basic.Return"):
            continue
        ends = {way[-1][1] for way in history.ways(("exchange", exchange))} if exchange else {key}
        unseen = {queue for queue in ends if history.had(("queue", queue), time)}
        unseen -= {copy.queue for copy in each.copies}
        if not exchange:
            each.copies += [Copy(each, queue) for queue in unseen]
        elif unseen and history.is_unchanged(time) and ends <= history.queues_now:
            asked.append((each, unseen))
        else:
            is_open_book = not frame.properties.expiration
            clear = {
                q for q in recording.looked_into if is_open_book and not history.may_discard(q)
            }
            each.perhaps = sorted(unseen - clear)
    if asked:
        frames = (each.frame for each, _ in asked)
        probes = [
            Probe(f.method.exchange, f.method.routing_key, f.properties.headers) for f in frames
        ]
        for (each, unseen), queues in zip(asked, Router(sandbox).routes(probes), strict=True):
            each.copies += [Copy(each, queue) for queue in queues if queue in unseen]


def time_of_leaving(
    copy: Copy, entered: float, ready_since: float, sent: list[Sent], history: History
) -> float:
    """The broker does not say when. So a TTL or a limit places it, between two sightings."""
    settings = history.wiring.settings.get(("queue", copy.queue), {})
    times = [time - 3 * TICK for time in copy.sightings[len(copy.trips) :]]
    if copy.died_of in ("rejected", "delivery_limit"):
        times.append(ready_since)
    if copy.died_of in ("", "expired"):
        ttls = (settings.get("message-ttl"), copy.sent.frame.properties.expiration)
        times += [entered + int(ttl) / 1000 for ttl in ttls if ttl is not None]
    if copy.died_of in ("", "maxlen") and (limit := settings.get("max-length")) is not None:
        arrivals = (moment(s.frame) for s in sent if copy.queue in (c.queue for c in s.copies))
        is_refused = settings.get("overflow", "drop-head") != "drop-head"
        times += [entered] if is_refused else [t for t in arrivals if t >= entered][limit:]
    if not copy.died_of:
        times += [time for time in history.emptyings(copy.queue) if time > entered]
    return max(min(times, default=float("inf")), ready_since) + TICK
