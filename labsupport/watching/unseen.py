"""What no frame shows: a queue that had a message and let go of it by itself."""

from collections import defaultdict

from labsupport.sandbox.probing import Router
from labsupport.sandbox.wiring import DEFAULT_DELIVERY_LIMIT, DEFAULT_EXCHANGE
from labsupport.watching.copies import Copy, Sent
from labsupport.watching.history import History
from labsupport.watching.watch import TICK, Look, Recording, differ_in_priority, moment


def add_unseen(sent: list[Sent], recording: Recording, history: History) -> None:
    """The broker is asked where each message goes, by the bindings of its own moment."""
    asked: defaultdict[Router, list[Sent]] = defaultdict(list)
    for each in sent:
        if each.frame.arrived and not (each.closed_with or each.trip.got("Basic.Return")):
            probe, time = each.probe, moment(each.frame)
            if not probe.exchange:
                others = (
                    key for name in ("CC", "BCC") for key in (probe.headers or {}).get(name, ())
                )
                _add(each, [probe.key, *others], recording, history)
            else:
                ways = history.ways(("exchange", probe.exchange), time, probe)
                if {way[-1][1] for way in ways} - {copy.queue for copy in each.copies}:
                    asked[history.router_at(time)].append(each)
    for router, group in asked.items():
        for each, queues in zip(group, router.routes([e.probe for e in group]), strict=True):
            _add(each, queues, recording, history)


def _add(sent: Sent, queues: list[str], recording: Recording, history: History) -> None:
    was_cut = recording.ending(sent.trip) and not (sent.trip.close or sent.trip.is_settled)
    for queue in sorted({*queues} - {copy.queue for copy in sent.copies}):
        if history.went_unseen(queue):
            sent.perhaps.append(queue)
        elif history.had(("queue", queue), moment(sent.frame)):
            if was_cut and history.is_open_book(queue):
                sent.went_with_its_connection = True
            else:
                sent.copies.append(Copy(sent, queue))


def count_in(sent: list[Sent], recording: Recording) -> None:
    """Where the lab could not look, the count may show that all the missing ones are there."""
    copies = [copy for each in sent for first in each.copies for copy in first.family()]
    for queue in recording.ready.keys() - recording.looked_into:
        missing = [
            copy
            for copy in copies
            if copy.queue == queue
            and not (copy.found or copy.died_of)
            and (not copy.trips or recording.has_let_go(copy.trips[-1]))
        ]
        for copy in missing * (len(missing) == recording.ready[queue]):
            copy.found = Look(queue, recording.end, recording.end, [], took=False)


def unseen_targets(copy: Copy, time: float, history: History) -> list[str]:
    """The queues that may have had its dead letter, and that it would have left unseen."""
    if not (target := history.dead_letter_target(copy.queue)):
        return []
    ends = {way[-1][1] for way in history.ways(target, time)}
    if target == DEFAULT_EXCHANGE:
        ends = {copy.sent.probe.key} - {copy.queue}
    ends = {target[1]} if target[0] == "queue" else ends
    ends -= {letter.queue for letter in copy.dead_letters}
    return sorted(
        q for q in ends if history.had(("queue", q), time) and not history.is_open_book(q)
    )


def causes_of_leaving(
    copy: Copy, entered: float, ready_since: float, sent: list[Sent], history: History
) -> dict[str, float]:
    """Each that is possible, with when it would have been. The broker does not say when."""
    key, never = ("queue", copy.queue), float("inf")
    settings, causes = history.wiring.settings.get(key, {}), {}
    fellows = [each for each in sent if copy.queue in (other.queue for other in each.copies)]
    if copy.died_of in ("rejected", "delivery_limit"):
        causes[copy.died_of] = ready_since
    limit = settings.get("delivery-limit", DEFAULT_DELIVERY_LIMIT)
    if history.wiring.types[key] == "quorum" and 0 <= limit < len(copy.trips):
        causes["delivery_limit"] = ready_since
    # A queue lets go of the message at its head, so only one that keeps its order gives a time.
    publishes = [each.frame for each in [copy.sent, *fellows]]
    keeps_order = not differ_in_priority(publishes)
    if "message-ttl" in settings or copy.sent.frame.properties.expiration:
        is_even = keeps_order and not any(each.properties.expiration for each in publishes)
        causes["expired"] = entered + settings["message-ttl"] / 1000 if is_even else never
    if settings.keys() & {"max-length", "max-length-bytes"}:
        later = [time for time in (moment(each.frame) for each in fellows) if time >= entered]
        too_many = later[settings.get("max-length", len(later)) :]
        causes["maxlen"] = min(too_many, default=never) if keeps_order else never
        if settings.get("overflow", "drop-head") != "drop-head":
            del causes["maxlen"]
            causes |= {"maxlen" if copy.died_of else "refused": entered} if not copy.trips else {}
    for time, name, _ in history.emptyings(copy.queue):
        causes |= {name: min(time, causes.get(name, never))} if time > entered else {}
    if history.went_unseen(copy.queue):
        causes["Queue.Delete"] = never
    if copy.died_of:
        causes = {copy.died_of: causes.get(copy.died_of, never)}
    elif "refused" in causes and copy.sent.trip.got("Basic.Nack"):
        causes = {"refused": entered}
    latest = min(copy.sightings[len(copy.trips) :], default=never) - 3 * TICK
    return {cause: max(min(time, latest), ready_since) + TICK for cause, time in causes.items()}
