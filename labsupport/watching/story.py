"""An experiment told from its recording, message by message."""

from collections.abc import Collection, Iterator, Sequence

from labsupport.errors import LabError
from labsupport.link.wire import Trip
from labsupport.sandbox.inventory import Inventory
from labsupport.sandbox.wiring import Key, plain_name
from labsupport.watching.cast import Cast, called, title
from labsupport.watching.copies import Copy, Sent, require_alike_fates, trace
from labsupport.watching.history import SOMEHOW, History
from labsupport.watching.incidents import tell_changes, tell_faults
from labsupport.watching.script import THEY, Move, Script, State, Step, brief, listed
from labsupport.watching.unseen import add_unseen, causes_of_leaving, count_in, unseen_targets
from labsupport.watching.watch import TICK, Watch, is_among, moment
from labsupport.workers.journal import Event

DIRECT_REPLY_TO = "amq.rabbitmq.reply-to"
REASONS = {
    "rejected": "it was rejected",
    "expired": "its time ran out",
    "maxlen": "the queue is over its limit",
    "delivery_limit": "it is over the delivery limit",
    "refused": "the queue was full and refused it",
    "Queue.Purge": "the queue is purged",
    "Queue.Delete": "the queue is deleted",
}
DEATHS = {"rejected", "expired", "maxlen", "delivery_limit"}


class Story:
    """`script` has the steps, and `paths` a line for each way that a message took."""

    def __init__(
        self, watch: Watch, inventory: Inventory, events: list[Event], only: Collection[str]
    ) -> None:
        self._recording = watch.recording(inventory, only)
        self.history = History(inventory.sandbox, self._recording)
        self._sent = trace(self._recording, self.history)
        shown = _chosen(self._sent, only)
        add_unseen(self._sent, self._recording, self.history)
        count_in(self._sent, self._recording)
        require_alike_fates(shown)
        self._unopened = self.history.queues_now - self._recording.looked_into
        self.cast = Cast(self._recording.frames, self._sent)
        self.script = Script([each.name for each in shown])
        names = {name for each in self._sent for name in each.names}
        self._finished: dict[tuple[str, str], list[float]] = {}
        events = [event for event in events if str(event.id) in names]
        has_ledger = any(event.kind in ("accepted", "processed") for event in events)
        self._note_takers = {event.who for event in events if has_ledger}
        for event in events:
            if event.kind == "processed":
                self._finished.setdefault((event.who, str(event.id)), []).append(event.time)
        tell_faults(self.script, self._recording, self.cast, self._sent)
        tell_changes(self.script, self.history, moment(shown[0].frame))
        self.paths = [
            f"{self.script.heading(name)}: {way}"
            for name in self.script.labels
            for each in shown
            if each.name == name
            for way in self._tell_publish(each)
        ]

    def _move(self, copy: Copy, path: Sequence[Key], state: State, queued: float = 0) -> Move:
        """`queued` is when, if it ends in a queue."""
        turn = min((t for t in copy.sightings if t >= queued), default=self._recording.end)
        label = self.script.labels[copy.sent.name]
        return Move(copy, label, tuple(path), state, turn if queued else 0)

    def _tell_publish(self, sent: Sent) -> list[str]:
        frame, time = sent.frame, moment(sent.frame)
        who, exchange = self.cast.publisher(frame), self.cast.exchange(frame)
        key = frame.method.routing_key * bool(frame.method.exchange or not sent.copies)
        words = f"{called(who)} publishes {THEY}"
        if key:
            is_body = key == sent.name
            words += " with that key" if is_body else f' with the key "{brief(plain_name(key))}"'
        step = self.script.step(sent, time, f"{words}.")
        doubt = f"perhaps {listed(map(plain_name, sent.perhaps))} was still there to take it"
        if not sent.copies:
            fate = doubt if sent.perhaps else _why_nowhere(sent)
            path = (who, exchange)[: 2 if frame.arrived else 1]
            step.moves.append(Move(sent, self.script.labels[sent.name], path, "lost"))
            step.sequel = _sentence(fate)
            return [f"{_arrows(path)} ({fate})"]
        queues = sorted(plain_name(copy.queue) for copy in sent.copies)
        said = [f"it {'goes' if len(queues) == 1 else 'is routed'} to {listed(queues)}"]
        said = ["no queue holds a direct reply"] if queues == [DIRECT_REPLY_TO] else said
        said += [doubt] * bool(sent.perhaps)
        said += ["the answer is a nack"] * sent.trip.got("Basic.Nack")
        step.sequel = " ".join(map(_sentence, said))
        ways = []
        for copy in sent.copies:
            way = self.history.way(("exchange", sent.probe.exchange), copy.queue, time, sent.probe)
            path = (who, exchange, *way[1:] * (copy.queue != DIRECT_REPLY_TO))
            step.moves.append(self._move(copy, path, "ready", time))
            ways += [_arrows(path) + rest for rest in self._tell_stay(copy, path[-1], time)]
        return sorted(ways) + [doubt] * bool(sent.perhaps)

    def _tell_stay(self, copy: Copy, home: Key, entered: float) -> Iterator[str]:
        """Tell of one stay in a queue, and of its dead letters. Gives each way on from there."""
        told, ready_since = "", entered
        for trip in copy.trips:
            fate, back = self._tell_delivery(copy, home, trip)
            told += f" -> {title(self.cast.consumer(trip.request))} ({fate})"
            if back is None:
                yield told
                return
            told, ready_since = f"{told} -> {title(home)}", back
        if copy.found:
            if copy.found.took and copy.found.start < moment(self._sent[-1].frame):
                words = f"You take {THEY} out of {title(home)}."
                move = self._move(copy, [home], "passed on")
                self.script.step(id(copy.found), copy.found.start, words, move)
            yield f"{told} ({'taken' if copy.found.took else 'ready'})"
        elif not copy.died_of and copy.queue in self._unopened:
            yield f"{told} (perhaps still there: the lab cannot look)"
        else:
            yield from (told + way for way in self._tell_leaving(copy, home, entered, ready_since))

    def _tell_leaving(
        self, copy: Copy, home: Key, entered: float, ready_since: float
    ) -> Iterator[str]:
        causes = causes_of_leaving(copy, entered, ready_since, self._sent, self.history)
        time = min([*causes.values(), self._recording.end])
        policy = self._recording.set_ups["policy"]
        if entered < policy and not copy.trips:  # Its limit or TTL may have come with that.
            time = max(time, min([policy, *copy.sightings]) - 2 * TICK)
        because = " or ".join(REASONS[cause] for cause in causes)
        doubt = self._doubt_of_dead_letter(copy, time) * bool(causes.keys() & DEATHS)
        if not copy.died_of:
            words = f"{called(home)} lets go of {THEY}" + f", as {because}" * bool(causes) + "."
            if causes.keys() == {"refused"}:
                words = f"{called(home)} is full, and refuses {THEY}."
            step = self.script.step((copy, "gone"), time, words, self._move(copy, [home], "lost"))
            step.sequel = _sentence(doubt)
            yield f" (gone{f', as {because}' * bool(causes)}{doubt and f'; {doubt}'})"
        for letter in copy.dead_letters:
            targets = listed(sorted(plain_name(each.queue) for each in copy.dead_letters))
            words = f"{called(home)} dead-letters {THEY} to {targets}, as {because}."
            target = self.history.dead_letter_target(copy.queue) or SOMEHOW
            path = (home, *self.history.way(target, letter.queue, time))
            step = self.script.step((copy, "dies"), time, words)
            step.moves.append(self._move(copy, [home], "passed on"))
            step.moves.append(self._move(letter, path, "dead-lettered", time))
            step.sequel = _sentence(doubt)
            onward = f" (dead-lettered: {copy.died_of}) -> {_arrows(path[1:])}"
            yield from (onward + rest for rest in self._tell_stay(letter, path[-1], time))

    def _doubt_of_dead_letter(self, copy: Copy, time: float) -> str:
        settings = self.history.wiring.settings.get(("queue", copy.queue), {})
        if settings.get("dead-letter-strategy") == "at-least-once" and not copy.dead_letters:
            return "perhaps the queue keeps it, until its dead letter has somewhere to go"
        queues = listed(map(plain_name, unseen_targets(copy, time, self.history)))
        return queues and f"perhaps {queues} had a dead letter of it that the lab did not see"

    def _tell_delivery(self, copy: Copy, home: Key, trip: Trip) -> tuple[str, float | None]:
        """A word for how it ended, and when the message was back in its queue, if it was."""
        who, time = self.cast.consumer(trip.request), moment(trip.frame)
        words = f"{called(home)} delivers {THEY} to {called(who)}"
        words += " again" * (trip is not copy.trips[0])
        is_lost = not trip.frame.arrived and self._recording.ending(trip)
        if not trip.frame.arrived:
            words += ", but it never arrives" if is_lost else ", but it has not arrived"
        step = self.script.step(id(trip), time, f"{words}.")
        if not trip.expects_answer:
            state: State = "lost" if is_lost else "auto-acked"
            step.moves.append(self._move(copy, [home, who], state))
            step.sequel = "With auto-ack, the broker forgets it at once."
            return self._tell_work(copy, trip, who) or state, None
        step.moves.append(self._move(copy, [home, who], "unacked"))
        # What is seen later outweighs an answer: the broker ignores those on a closing channel.
        seen_again = min((each for each in copy.sightings if each > time), default=None)
        is_last = trip is copy.trips[-1] and not copy.found
        answer = next((each for each in trip.answers if each.arrived), None)
        for cut in (each for each in trip.answers if not each.arrived):
            words = f"{called(who)} answers {THEY}, but that does not reach the broker."
            self.script.step(id(cut), moment(cut), words, self._move(copy, [who], "unacked"))
        if answer and not (trip.is_refused or seen_again):
            words = f"{called(who)} acks {THEY}, which the broker then deletes."
            self.script.step(id(answer), moment(answer), words, self._move(copy, [who], "acked"))
            return "acked", None
        if answer and trip.is_refused and (is_last or not trip.is_rejected):
            back = moment(answer)
            how = "without requeue" if trip.is_rejected else "with requeue"
            words = f"{called(who)} rejects {THEY}, {how}."
            if trip.is_rejected and not copy.died_of:
                doubt = self._doubt_of_dead_letter(copy, back)
                words += f" {_sentence(doubt or 'no queue gets it')}"
                self.script.step((id(answer), "lost"), back, words, self._move(copy, [who], "lost"))
                return f"rejected; {doubt or 'gone'}", None
            self.script.step(id(answer), back, words, self._move(copy, [who, home], "ready", back))
            return "rejected" if trip.is_rejected else "requeued", back
        if not (ended := self._recording.ending(trip) or seen_again):
            return "unacked", None
        step = self._ending(trip, who, ended)
        step.time = min(max(step.time, time + TICK), (seen_again or self._recording.end) - 5 * TICK)
        step.sequel = f"What it had not acked goes back: {THEY}."
        step.moves.append(self._move(copy, [who, home], "ready", step.time))
        return step.fault or "never acked", step.time

    def _tell_work(self, copy: Copy, trip: Trip, who: Key) -> str:
        """After an auto-ack, only a worker's own "processed" events say what it got done."""
        # A later worker may have the same name.
        killed = trip.frame.line in self._recording.killed and self._recording.ending(trip)
        for name in copy.sent.names:
            done = self._finished.get((title(who), name))
            if done and not (killed and done[0] > killed):
                words, move = f"{called(who)} finishes {THEY}.", self._move(copy, [who], "finished")
                time = max(done.pop(0), moment(trip.frame) + TICK)
                self.script.step((copy, "done"), time, words, move)
                return "auto-acked, finished"
        if killed and title(who) in self._note_takers:
            step = self._ending(trip, who, killed)
            step.sequel = f"What it had not finished is lost: {THEY}."
            step.moves.append(self._move(copy, [who], "lost"))
            return "auto-acked, killed, lost"
        return ""

    def _ending(self, trip: Trip, who: Key, time: float) -> Step:
        if not (close := trip.close):
            return self.script.step(trip.frame.line, time, f"{called(who)} loses its connection.")
        words = f"{called(who)} closes its {close.name.partition('.')[0].lower()}."
        return self.script.step((id(close), close.sender == "client" and who), time, words)


def _chosen(sent: list[Sent], only: Collection[str]) -> list[Sent]:
    if not sent:
        raise LabError("Nothing was published since lab.reset(watch=True). Run the experiment.")
    for name in set(only) - {name for each in sent for name in each.names}:
        some = list(dict.fromkeys(brief(each.name) for each in sent))[:5]
        raise LabError(f"No message has {name!r} as its body or its ID. The first ones are {some}.")
    return [each for each in sent if is_among(each.frame, only)]


def _why_nowhere(sent: Sent) -> str:
    if not sent.frame.arrived:
        return "it has not reached the broker"
    if sent.trip.got("Basic.Return"):
        return "no queue takes it, so it is returned"
    if sent.went_with_its_connection:
        return "no queue gets it before its connection breaks"
    if sent.closed_with:
        return f"no queue has it, and the broker closes the channel with {sent.closed_with}"
    return "no queue takes it, so it is dropped"


def _sentence(words: str) -> str:
    return words and f"{words[0].upper()}{words[1:]}."


def _arrows(path: Sequence[Key]) -> str:
    return " -> ".join(map(title, path))
