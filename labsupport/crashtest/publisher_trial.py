"""Let a publisher run, and compare what it said yes to with what the queue holds."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Self

from labsupport.crashtest import causes
from labsupport.crashtest.causes import Cause
from labsupport.crashtest.identity import Identity, tidy
from labsupport.crashtest.report import DrillResult, FlawError, NotPlacedError
from labsupport.crashtest.stage import Stage
from labsupport.errors import LabError
from labsupport.link import wire
from labsupport.link.frames import Frame
from labsupport.link.wire import Trip
from labsupport.sandbox.inventory import Message

BYTES_RECORDED = 1024 * 1024
"""Of each drill. The fault comes early, and a publisher may flood the link after it."""
ENOUGH_TO_LEARN_FROM = 20
A_FEW = 4
MUST_PUBLISH = "It must publish each time that it starts, or else when --request asks it to."
NO_EFFECTS = "The wire shows no flaw. Only --effects could show what the program said yes to."


class PublisherTrial:
    usual_publish: Frame
    """One that reached the queue in the first drill."""

    def __init__(self, stage: Stage, request: str) -> None:
        self.stage, self.rig, self.program = stage, stage.rig, stage.program
        stage.bytes_to_record = BYTES_RECORDED
        self._request, self._request_failure = request, ""
        self.knows_yes = bool(stage.plan.effects or request)
        self.has_confirms = self.has_transactions = self.any_queue_will_do = False
        self._identity = Identity("", (), bodies_differ=False)
        self._served: list[str] = []
        self._earlier = Counter[str]()
        self._stored = Counter[str]()

    def run(self, name: str, drill: Callable[[Self], None]) -> DrillResult:
        result, is_first = DrillResult(name, drill.__doc__ or ""), not self._identity.place
        self.stage.take()
        self._earlier, self._stored, self.any_queue_will_do = Counter(), Counter(), False
        self._earlier = self._said_yes(or_nothing=is_first)
        with self._requests():
            try:
                drill(self)
            except FlawError as flaw:
                result.cause, result.output = flaw.cause, flaw.output
            except NotPlacedError as reason:
                result.unjudged = str(reason)
            self._count(result)
        return result

    def start(self) -> None:
        self.program.start()
        try:
            self.stage.await_start(self.trips, "published")
        except LabError as error:
            hint = self._request_failure or MUST_PUBLISH
            raise LabError(f"{error}\n{hint}") from None

    def start_and_hold(self) -> None:
        """Its declares are done, and the link holds its first publish."""
        self.stage.link.stall_at("Basic.Publish")
        self.start()

    def let_a_few_through(self) -> None:
        """Then stall the link again."""
        link = self.stage.link
        link.resume()

        def has_had_enough() -> bool:
            trips = [each for each in self._own_trips() if each.frame.arrived]
            is_refused = any(each.is_refused for each in trips)
            is_refused |= bool(wire.refusal(link.frames()))  # As a commit is.
            return is_refused or sum(t.is_settled or not t.expects_answer for t in trips) >= A_FEW

        self.rig.wait(has_had_enough, patience=3)
        link.stall()
        time.sleep(0.2)  # What has crossed still has to meet the fault.

    def trips(self) -> list[Trip]:
        return wire.publishes(self.stage.link.frames())

    def progress(self) -> int:
        return len(self.trips())

    def get_acquainted(self) -> None:
        """Find its queue, and where its messages have their IDs."""
        stage, messages = self.stage, list[Message]()
        self.rig.wait(lambda: self.progress() >= ENOUGH_TO_LEARN_FROM, patience=1.5)
        with self.program.frozen():
            time.sleep(0.3)  # For what is on its way, and for a quorum queue's count of it.
            taken = stage.take()
        if not stage.queue and len(taken) == 1:
            (stage.queue,) = taken
        stage.require_plain_queue()
        if stage.queue not in taken:
            first = self.trips()[0].frame.method
            raise stage.cannot_judge(
                f"It publishes to the exchange {first.exchange!r} with the key "
                f"{first.routing_key!r}. "
                + (
                    f"Its messages reach {sorted(taken)}. Name one of those with --queue."
                    if taken
                    else "No queue has its messages. Have it declare one, or pass --definitions."
                )
            )
        messages += taken[stage.queue]
        # It may publish other things too, such as logs, and with less care.
        bodies = {each.body for each in messages}
        usual = next((each for each in self.trips() if each.frame.body in bodies), self.trips()[0])
        self.usual_publish, self.has_confirms = usual.frame, usual.expects_answer
        self.has_transactions = bool(stage.link.frames("Tx.Select"))

        def is_learnt() -> bool:
            known = self._said_yes(or_nothing=True) if self.knows_yes else None
            messages.extend(self._take())
            self._identity = Identity.learn(messages, known) or self._identity
            return bool(self._identity.place)

        if not self.rig.wait(is_learnt):
            said = ", ".join(map(repr, list(self._said_yes())[-3:]))[-300:] or "nothing new"
            raise stage.cannot_judge(
                f"No message has an ID that the program said yes to. Those end with: {said}. One "
                f"message has the ID {messages[0].properties.message_id!r} and the body "
                f"{messages[0].body!r:.100}. Each line of --effects must be just an ID, and that "
                "must be a message's ID, a header, a field of its JSON or its whole body. "
                f"{self._request_failure}".rstrip()
            )
        self._stored.update(map(self._identity.of, messages))

    def await_first_yes(self) -> None:
        """The messages stay in the queue, for the fault to find."""
        self.rig.wait(lambda: self._said_yes() or not self.knows_yes)
        self.rig.wait(lambda: getattr(self.stage.counts(), "ready", 0))

    def await_next_yes(self, *, must_reconnect: bool = False, extra_patience: float = 0) -> None:
        """Once it has said yes to a later message, it has had its say on those in the fault."""
        lines = {each.frame.line for each in self.trips()[:1]}
        self._collect()
        stored_before, said_before = self._stored.copy(), self._said_yes()

        def has_gone_on() -> object:
            said = self._said_yes() - said_before
            self._collect()
            stored = self._stored - stored_before
            return stored.keys() & said.keys() if self.knows_yes else stored

        if self.rig.wait(has_gone_on, patience=self.rig.patience + extra_patience):
            return
        has_reconnected = {each.frame.line for each in self.trips()} - lines
        if must_reconnect and not has_reconnected and self._stored == stored_before:
            raise FlawError(causes.NEVER_BACK, output=self.stage.output())

    @contextlib.contextmanager
    def _requests(self) -> Iterator[None]:
        """Runs the request command again and again. A status of 0 is the program's yes."""
        ending = threading.Event()

        def keep_asking() -> None:
            while self._request and not ending.wait(0.02):
                command = self._request.replace("{id}", id := self.stage.ids.new())
                try:
                    self.stage.launcher.run(command, "request", self.stage.time_to_start)
                    self._served.append(id)
                except LabError as error:
                    self._request_failure = str(error)

        customer = threading.Thread(target=keep_asking, daemon=True)
        customer.start()
        try:
            yield
        finally:
            ending.set()
            self.program.kill()
            self.stage.launcher.end_commands()
            customer.join()

    def _own_trips(self) -> list[Trip]:
        return [each for each in self.trips() if self._identity.of(each.frame)]

    def _said_yes(self, *, or_nothing: bool = False) -> Counter[str]:
        """In this drill."""
        lines = self._served
        if self.stage.plan.effects:
            lines = self.stage.effects(or_nothing=or_nothing)
        return Counter(map(tidy, lines)) - self._earlier

    def _promised(self) -> Counter[str]:
        return Counter(filter(self._identity.could_be, self._said_yes().elements()))

    def _take(self) -> list[Message]:
        """From the queue. Dead letters count too, as they are not lost."""
        with self.program.frozen():  # Or a fast one would keep the queue from ever running empty.
            taken = self.stage.take()
        return [
            message
            for queue, messages in taken.items()
            for message in messages
            if queue == self.stage.queue
            or self.any_queue_will_do
            or "x-death" in (message.properties.headers or {})
        ]

    def _collect(self) -> None:
        self._stored.update(filter(None, map(self._identity.of, self._take())))

    def _count(self, result: DrillResult) -> None:
        identity = self._identity
        promised = self._promised()
        if any(self._earlier[id] or times > 1 for id, times in promised.items()):
            # It uses its IDs again at each start, so a later message could hide a lost one.
            self.program.kill()
            promised = self._promised()

        def lost() -> list[str]:
            return list((promised - self._stored).elements())

        def has_caught_up() -> bool:
            self._collect()
            return not lost()

        # An outbox says yes first, and may publish much later.
        self.rig.wait(has_caught_up, lambda: len(lost()))
        trips = self._own_trips()
        renamed = identity.renamed(trips, self.program.started_at)
        result.messages = promised.total() if self.knows_yes else len(self._stored)
        result.lost = len(lost()) if self.knows_yes else None
        result.twice = sum(bool(one.frame.arrived) and not one.is_refused for one, _ in renamed)
        if not self.knows_yes:
            result.unjudged = result.unjudged or NO_EFFECTS
        elif not promised:
            result.unjudged = result.unjudged or "It said yes to nothing new in this drill."
        if lost():
            result.example = lost()[0]
            result.trips = [each for each in trips if identity.of(each.frame) == result.example]
            if promised[result.example] > 1:  # Its first use is the one that met the fault.
                del result.trips[1:]
            if not self.stage.plan.effects:
                result.notes.append("A status of 0 from --request is the yes, so curl needs -f.")
            result.cause = result.cause or self._why_lost(result)
        elif renamed and not result.cause:
            result.cause, result.trips = causes.NEW_ID, renamed[0]
            result.example = identity.of(renamed[0][0].frame)
        elif result.cause and trips:
            trip = min(trips, key=lambda each: (bool(each.frame.arrived), each.is_settled))
            result.example, result.trips = identity.of(trip.frame), [trip]
        result.faults = list(self.rig.faults)

    def _why_lost(self, result: DrillResult) -> Cause:
        last = result.trips[-1] if result.trips else None
        if not self.has_confirms:
            return causes.NO_CONFIRMS
        if last and last.got("Basic.Return"):
            return causes.IGNORES_RETURN
        if last and last.got("Basic.Nack"):
            return causes.IGNORES_NACK
        if not (last and last.is_settled):
            return causes.YES_TOO_SOON
        is_unrouted = result.drill == "unroutable" and not last.frame.method.mandatory
        return causes.NOT_MANDATORY if is_unrouted else causes.DROPPED_BY_QUEUE
