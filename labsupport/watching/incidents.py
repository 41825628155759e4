"""The steps that befall a client or the wiring, and not one message."""

from collections import defaultdict

from pika import spec

from labsupport.link.wire import CLOSES, deliveries
from labsupport.sandbox.wiring import Key, plain_name
from labsupport.watching.cast import Cast, called
from labsupport.watching.copies import Sent
from labsupport.watching.history import BINDS, DELETES, UNBINDS, History
from labsupport.watching.script import Script, listed
from labsupport.watching.watch import Recording, moment


def tell_faults(script: Script, recording: Recording, cast: Cast, sent: list[Sent]) -> None:
    """Each close by the broker, and each connection that ended without one."""
    frames = recording.frames
    closed = {each.line for each in frames if each.name == "Connection.Close" and each.arrived}
    clients: defaultdict[int, dict[Key, None]] = defaultdict(dict)
    for frame in cast.requests:
        clients[frame.line][cast.consumer(frame)] = None
    for frame in (each.frame for each in sent):
        clients[frame.line][cast.publisher(frame)] = None
    trips = [each.trip for each in sent] + deliveries(frames)
    felt = {id(trip.close) for trip in trips}
    for line, boxes in clients.items():
        caller, names = recording.callers[line], listed(dict.fromkeys(map(called, boxes)))
        fault, words = "cut off", f"The connection of {names} ends without a close."
        if caller.ended_by == "link":
            words = f"The link of {names} is cut."
        elif caller.ended_by == "client" and line in recording.killed:
            fault, words = "killed", f"{names} is killed."
        if caller.ended and line not in closed:
            step = script.step(line, caller.ended, words)
            step.fault, step.victims = fault, list(boxes)
        for close in (f for f in frames if f.name in CLOSES and f.line == line):
            what, code = close.name.partition(".")[0].lower(), close.method.reply_code
            # Any other may be the lab's own doing, as it looks for a queue's owner.
            is_about_messages = close.method.class_id == spec.Basic.INDEX or id(close) in felt
            if close.sender == "broker" and is_about_messages:
                words = f"The broker closes a {what} of {names} with {code}."
                script.step((id(close), False), moment(close), words)


def tell_changes(script: Script, history: History, start: float) -> None:
    for time, name, facts in history.of(*BINDS, *UNBINDS, *DELETES, "Queue.Purge"):
        if "source" in facts:
            verb, key = "bound to" if name in BINDS else "unbound from", facts["routing_key"]
            is_keyed = history.wiring.types.get(("exchange", facts["source"])) != "fanout"
            words = f"{plain_name(facts['destination'])} is {verb} {facts['source']}"
            words += f' with "{plain_name(key)}".' if key and is_keyed else "."
        elif facts.get("exclusive"):
            words = f"The exclusive queue {plain_name(facts['name'])} goes with its connection."
        else:
            words = f"{plain_name(facts['name'])} is {name.partition('.')[2].lower()}d."
        if time > start:
            script.step((time, words), time, words)
