"""Run one drill on a consumer: wait until it has dealt with its messages, and judge."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Self

from labsupport.crashtest import causes
from labsupport.crashtest.causes import Cause
from labsupport.crashtest.orders import Orders, progress_of
from labsupport.crashtest.report import DrillResult, FlawError, NotPlacedError
from labsupport.crashtest.stage import Stage
from labsupport.link import wire
from labsupport.sandbox.base import Facts
from labsupport.waiting import unchanged_for

BATCH = 4
MOST_DELIVERIES = 21
"""A quorum queue's default limit allows this many. A message that needs more is in a loop."""
MOST_CRASHES = 3
NO_EFFECTS = "The wire shows no flaw. Only --effects could show that all was done, and done once."
OTHER_BODIES = "If it needs other bodies or another key, pass --messages or --routing-key."


class ConsumerTrial:
    """`work` is the seconds from a delivery to its ack, and `lag` from there to its effect."""

    def __init__(self, stage: Stage, orders: Orders) -> None:
        self.stage, self.rig, self.program, self.orders = stage, stage.rig, stage.program, orders
        self.work = self.lag = 0.0
        self._why_give_up = ""

    def run(self, name: str, drill: Callable[[Self], None]) -> DrillResult:
        result = DrillResult(name, drill.__doc__ or "", unjudged=self._why_give_up)
        if self._why_give_up:
            return result
        self.orders.forget()
        self.start()
        try:
            drill(self)
        except FlawError as flaw:
            result.cause, result.example, result.output = flaw.cause, flaw.example, flaw.output
        except NotPlacedError as reason:
            result.unjudged = str(reason)
        self._judge(result)
        return result

    def start(self) -> None:
        self.program.start()
        self._await_subscription()

    def kill(self) -> None:
        self.rig.kill("program", "SIGKILL")
        self._await_subscription()

    def get_acquainted(self) -> None:
        """Time single messages, and make sure that their effects can be seen."""
        self.stage.require_plain_queue()
        for number in range(3):
            self.orders.send(self.orders.new_ids(1))
            try:
                self.settle(quiet=0)
            except FlawError as flaw:
                if flaw.cause != causes.NEVER_SETTLED:
                    cause = f"With no fault, and an ordinary message: {flaw.cause.name}."
                    raise self.stage.cannot_judge(f"{cause} {OTHER_BODIES}") from None
                self._require_effects(patience=0.01)
                self._why_give_up = "It does not settle even an ordinary message."
                raise
            if not self.orders.progress()[0]:
                raise self.stage.cannot_judge(
                    f"A message was sent, and {self.stage.queue!r} did not deliver it. Check "
                    "--exchange and --routing-key against that queue's bindings."
                )
            if not number:
                self._require_effects(self.rig.patience)
        trips = (trip for each in self.orders.trips().values() for trip in each if trip.answers)
        self.work = min((trip.answers[0].sent - trip.frame.sent for trip in trips), default=0)

    def moments_at_work(self, count: int) -> list[float]:
        """No frame marks a step inside the program, so these are spread over a message's time."""
        chance = self.stage.chance
        return [self.work * (step + chance.uniform(0.3, 0.7)) / count for step in range(count)]

    def hand_over(self, count: int) -> None:
        """Send new messages to a frozen program, and wait until the first is with it."""
        self.orders.send(ids := self.orders.new_ids(count))
        if not any(each.polls for each in self.subscriptions()):
            self.rig.wait(lambda: any(self.orders.trips()[id] for id in ids))

    def subscriptions(self, since: float = 0) -> list[wire.Subscription]:
        found, queue = wire.subscriptions(self.stage.link.frames()), self.stage.queue
        return [each for each in found if each.time > since and queue in ("", each.queue)]

    @property
    def is_auto_ack(self) -> bool:
        return any(each.auto_ack for each in self.subscriptions())

    def await_return(self, since: float, otherwise: Cause, extra_patience: float = 0) -> None:
        patience = self.rig.patience + extra_patience
        if not self.rig.wait(lambda: self.subscriptions(since), self.orders.progress, patience):
            raise FlawError(otherwise, output=self.stage.output())
        self.orders.send(self.orders.new_ids(2))
        self.settle()

    def settle(self, quiet: float = 0.2) -> None:
        """Wait until the queue is empty, and the program holds nothing."""
        exits_so_far: dict[int, int] = {}
        progress, unsettled = (0, 0), list[str]()
        # A quorum queue's Unacked is a tick old, so wait longer while the wire has loose ends.
        quiets = [unchanged_for(seconds, lambda: progress) for seconds in (quiet, 1.5)]

        def is_at_rest() -> bool:
            nonlocal progress, unsettled
            trips = self.orders.trips()
            progress, unsettled = progress_of(trips), self._unsettled(trips)
            for id, each in trips.items():
                if len(each) > MOST_DELIVERIES:
                    raise FlawError(causes.REQUEUE_LOOP, id)
            exits, (_, settled) = len(self.program.exits), progress
            if exits - exits_so_far.setdefault(settled, exits) >= MOST_CRASHES:
                raise FlawError(causes.CRASH_LOOP, self.orders.poison, self.stage.output())
            is_quiet = [each() for each in quiets][bool(unsettled)]
            return is_quiet and getattr(self.stage.counts(), "total", None) == 0

        if not self.rig.wait(is_at_rest, lambda: progress):
            is_held = getattr(self.stage.counts(), "unacked", 0)
            cause = causes.NEVER_SETTLED if is_held else causes.NEVER_BACK
            raise FlawError(cause, next(iter(unsettled), ""), self.stage.output())

    def await_effects(self) -> Counter[str]:
        """How often each ID has had its effect, once all have or no more are coming."""
        done = Counter[str]()

        def is_complete() -> bool:
            nonlocal done
            done = self.orders.effects()
            return all(done[id] for id in self.orders.good)

        if self.stage.plan.effects:
            time.sleep(BATCH * self.lag)  # A second effect could still be on its way.
            may_be_retried = self.orders.put_aside() - {self.orders.poison}
            patience = self.rig.patience if may_be_retried else 1 + 3 * self.lag
            self.rig.wait(is_complete, lambda: done.total(), patience)
        return done

    def require_single_effects(self) -> None:
        """While there has been no fault, a doubled effect is the effects command's doing."""
        done = self.await_effects()
        for id, trips in self.orders.trips().items():
            if done[id] > len(trips) == 1:
                raise self.stage.cannot_judge(
                    f"The message {id} was delivered once, and the effects command shows it "
                    f"{done[id]} times. Have that print one line for each time the work was done."
                )

    def _unsettled(self, trips: dict[str, list[wire.Trip]]) -> list[str]:
        is_auto_ack = self.is_auto_ack
        return [
            id for id, each in trips.items() if not (each and (is_auto_ack or each[-1].is_settled))
        ]

    def _await_subscription(self) -> None:
        stage, since = self.stage, self.program.started_at[-1]
        what = f"consumed from {stage.queue!r}" if stage.queue else "consumed"
        stage.await_start(lambda: self.subscriptions(since), what)
        if not stage.queue:
            time.sleep(0.5)  # For its other subscriptions.
            names = sorted({each.queue for each in self.subscriptions()})
            if len(named := [name for name in names if name and not name.startswith("amq.")]) > 1:
                raise stage.cannot_judge(f"It consumes from {named}. Choose one with --queue.")
            stage.queue = (named or ["amq.gen"])[0]

    def _require_effects(self, patience: float) -> None:
        stage, began = self.stage, time.monotonic()

        def shows_an_id() -> bool:
            self.lag = time.monotonic() - began
            return bool(stage.ids.within("\n".join(stage.effects(or_nothing=True))))

        if stage.plan.effects and not self.rig.wait(shows_an_id, patience=patience):
            printed = "\n".join(stage.effects()[-3:])[-300:] or "(nothing)"
            id = self.orders.good[0]
            if place := self.orders.whereabouts().get(id):
                printed += f"\nThe message is now in {place}. If that is a retry, raise --patience."
            raise stage.cannot_judge(
                f"The program was given the message {id}, and the effects command does not print "
                f"that ID. {OTHER_BODIES}\nThe command's output ends: {printed}"
            )

    def _judge(self, result: DrillResult) -> None:
        orders, has_effects = self.orders, bool(self.stage.plan.effects)
        done, facts, places = self.await_effects(), self.stage.facts(), {}
        missing = [id for id in orders.good if has_effects and not done[id]]
        if missing or orders.poison:
            self.program.kill()
            self.rig.wait(
                unchanged_for(0.2, lambda: not getattr(self.stage.counts(), "unacked", 0))
            )
            places = orders.whereabouts()
            done = orders.effects() if missing else done
        lost = [id for id in missing if not (done[id] or id in places)]
        twice = [id for id in orders.good if done[id] > 1]
        result.messages = len(orders.good)
        if has_effects:
            result.lost, result.twice = len(lost), len(twice)
        else:
            result.unjudged = result.unjudged or NO_EFFECTS
        kept = Counter(places[id] for id in missing if id in places and not done[id])
        result.notes += (
            f"Not done, and still in {queue}: {kept[queue]}." for queue in sorted(kept)
        )
        result.undone, trips = kept.total(), orders.trips()
        if orders.poison and not result.cause:
            place = places.get(orders.poison)
            result.notes.append(f"The bad message is in {place or 'no queue any more'}.")
            if not place and len(trips[orders.poison]) >= MOST_DELIVERIES:
                result.cause, result.example = causes.REQUEUE_LOOP, orders.poison
        if lost and not result.cause:
            result.cause = self._why_lost(trips[lost[0]], facts)
        if twice and not result.cause:
            result.cause = causes.NOT_IDEMPOTENT
        if result.cause:
            result.example = result.example or next(iter([*lost, *twice, *orders.good]), "")
            result.trips, result.faults = trips.get(result.example, []), list(self.rig.faults)

    def _why_lost(self, trips: list[wire.Trip], queue: Facts) -> Cause:
        if self.is_auto_ack:
            return causes.AUTO_ACK
        if trips and trips[-1].got("Basic.Ack"):
            delivery, ack = trips[-1].frame.method, trips[-1].answers[0].method
            was_skipped = len(trips) > 1 and ack.delivery_tag == delivery.delivery_tag
            return causes.MARKED_TOO_SOON if was_skipped else causes.EARLY_ACK
        if not queue.get("durable") or queue["exclusive"] or queue["auto_delete"]:
            return causes.FLEETING_QUEUE
        return causes.REJECTED_TO_NOWHERE if trips else causes.DROPPED_BY_QUEUE
