"""The drills for a publisher. Each one's docstring is its line in the report."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path

from labsupport.broker.node import Node
from labsupport.crashtest import causes
from labsupport.crashtest.inputs import (
    PATIENCE,
    PLACE_FOR_ID,
    Command,
    Plan,
    choose_drills,
    read_command,
)
from labsupport.crashtest.publisher_trial import PublisherTrial
from labsupport.crashtest.report import CrashReport, FlawError, NotPlacedError
from labsupport.crashtest.stage import Say, Stage
from labsupport.errors import LabError
from labsupport.messaging import ConfirmedPublisher
from labsupport.sandbox.wiring import settings

LIMITS = {"max-length", "max-length-bytes"}


def publisher(
    command: Command,
    *,
    queue: str = "",
    effects: str = "",
    request: str = "",
    definitions: str | Path | None = None,
    vhost: str | None = None,
    drills: Sequence[str] | str = (),
    seed: int = 1,
    patience: float = PATIENCE,
    node: Node | None = None,
    say: Say = print,
) -> CrashReport:
    """Run a publisher through the drills. Raises LabError if it cannot be tested at all."""
    plan = Plan(read_command(command), queue, effects, definitions, vhost, seed, patience, node)
    chosen = choose_drills(drills, list(DRILLS))
    if request and not (effects or PLACE_FOR_ID.search(request)):
        raise LabError("Write {id} in the request where the order's ID goes, or pass --effects.")
    with Stage(plan, say) as stage:
        trial = PublisherTrial(stage, PLACE_FOR_ID.sub("{id}", request))
        runs = {name: functools.partial(trial.run, name, DRILLS[name]) for name in chosen}
        return stage.run("publisher", runs)


def calm(trial: PublisherTrial) -> None:
    """No fault"""
    trial.start()
    trial.get_acquainted()


def cut_at_publish(trial: PublisherTrial) -> None:
    """The connection is cut in place of a publish"""
    link = trial.stage.link
    link.cut_at("Basic.Publish", nth=trial.stage.chance.randint(2, 4))
    trial.start()
    if not trial.rig.await_cut(link, trial.progress):
        raise NotPlacedError("It stopped publishing before the cut's turn had come.")
    trial.await_next_yes(must_reconnect=True)
    if not trial.has_confirms:
        raise FlawError(causes.NO_CONFIRMS)


def cut_at_confirm(trial: PublisherTrial) -> None:
    """The connection is cut in place of a confirm"""
    if not trial.has_confirms:
        raise NotPlacedError("It asks for no confirms.")
    link = trial.stage.link
    link.cut_at("Tx.CommitOk" if trial.has_transactions else "Basic.Ack", sender="broker")
    trial.start()
    if not trial.rig.await_cut(link, trial.progress):
        raise NotPlacedError("No confirm was sent to it.")
    trial.await_next_yes(must_reconnect=True)


def kill(trial: PublisherTrial) -> None:
    """SIGKILL while a publish is on its way"""
    link = trial.stage.link
    trial.start_and_hold()
    time.sleep(0.3)  # For a yes that does not wait for the broker.
    trial.program.kill()
    link.cut()
    link.resume()
    trial.rig.note("SIGKILL")
    trial.program.start()
    trial.await_next_yes()


def unroutable(trial: PublisherTrial) -> None:
    """For a while, no queue takes its key"""
    trial.start_and_hold()
    stage, publish = trial.stage, trial.usual_publish.method
    exchange = stage.sandbox.api.get(
        "exchanges", stage.sandbox.address.vhost, publish.exchange or "amq.default"
    )
    alternate = settings(exchange, stage.sandbox.policies()).get("alternate-exchange")
    trial.any_queue_will_do = bool(alternate)
    with stage.no_route_from(publish.exchange):
        trial.rig.note("no route")
        trial.let_a_few_through()
    stage.link.resume()
    trial.await_next_yes()
    if not (publish.mandatory or alternate or trial.knows_yes):
        raise FlawError(causes.NOT_MANDATORY)


def full_queue(trial: PublisherTrial) -> None:
    """For a while, its queue is full"""
    trial.start_and_hold()
    stage = trial.stage
    # A queue with a limit of its own overflows in its own way. Any other is made to refuse.
    has_limit = LIMITS & settings(stage.facts(), stage.sandbox.policies(), "x-").keys()
    definition = {"max-length": 0, **({} if has_limit else {"overflow": "reject-publish"})}
    with stage.overruled([stage.queue], definition):
        refuses = _fill(stage)
        trial.rig.note("queue full")
        trial.let_a_few_through()
    stage.link.resume()
    trial.await_next_yes()
    awaits_nacks = trial.has_confirms and not trial.has_transactions
    if refuses and awaits_nacks and not stage.link.frames("Basic.Nack"):
        raise NotPlacedError("None of its messages came while the queue was full.")


def _fill(stage: Stage) -> bool:
    """Until the queue refuses, which gives True, or drops. A quorum queue takes a few too many."""
    with ConfirmedPublisher(stage.sandbox.address.url) as filler:
        for _ in range(100):
            filler.publish("", stage.queue, b"")
            if filler.flush().nacked:
                return True
            if not getattr(stage.counts(), "ready", 0):
                return False
            time.sleep(0.02)
    raise stage.cannot_judge(
        f"The queue {stage.queue!r} neither refuses nor drops when it is full."
    )


def broker_kill(trial: PublisherTrial) -> None:
    """SIGKILL of the broker"""
    trial.start()
    trial.rig.queues_were_declared()
    trial.await_first_yes()
    facts, began = trial.stage.facts(), time.monotonic()
    trial.stage.sandbox.hang_up()
    trial.rig.kill_broker()
    trial.await_next_yes(must_reconnect=True, extra_patience=time.monotonic() - began)
    if not facts.get("durable"):
        raise FlawError(causes.FLEETING_QUEUE)
    if facts["type"] == "classic" and trial.usual_publish.properties.delivery_mode != 2:
        raise FlawError(causes.TRANSIENT)


DRILLS = {
    drill.__name__.replace("_", "-"): drill
    for drill in (calm, cut_at_publish, cut_at_confirm, kill, unroutable, full_queue, broker_kill)
}
