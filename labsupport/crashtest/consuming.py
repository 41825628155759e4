"""The drills for a consumer. Each one's docstring is its line in the report."""

import functools
import signal
import time
from collections.abc import Sequence
from pathlib import Path

from labsupport.broker.node import Node
from labsupport.crashtest import causes
from labsupport.crashtest.consumer_trial import BATCH, ConsumerTrial
from labsupport.crashtest.inputs import (
    PATIENCE,
    Command,
    Plan,
    choose_drills,
    read_command,
    read_samples,
)
from labsupport.crashtest.orders import Orders
from labsupport.crashtest.report import CrashReport, FlawError, NotPlacedError
from labsupport.crashtest.stage import Say, Stage
from labsupport.sandbox.base import Facts
from labsupport.sandbox.probing import Probe, Router
from labsupport.sandbox.wiring import settings
from labsupport.waiting import WaitTimeoutError, poll

ROUNDS = 3
LONGEST_RETRY_MS = 3_600_000
DEFAULT_EXCHANGE = ""
NO_ACKS = "It sends no acks."


def consumer(
    command: Command,
    *,
    queue: str = "",
    effects: str = "",
    messages: str | Path | None = None,
    exchange: str = "",
    routing_key: str = "",
    definitions: str | Path | None = None,
    vhost: str | None = None,
    drills: Sequence[str] | str = (),
    seed: int = 1,
    patience: float = PATIENCE,
    node: Node | None = None,
    say: Say = print,
) -> CrashReport:
    """Run a consumer through the drills. Raises LabError if it cannot be tested at all."""
    plan = Plan(read_command(command), queue, effects, definitions, vhost, seed, patience, node)
    chosen = choose_drills(drills, list(DRILLS))
    samples = read_samples(messages) if messages else []
    with Stage(plan, say) as stage:
        trial = ConsumerTrial(stage, Orders(stage, samples, exchange, routing_key))
        runs = {name: functools.partial(trial.run, name, DRILLS[name]) for name in chosen}
        return stage.run("consumer", runs)


def backlog(trial: ConsumerTrial) -> None:
    """A backlog, and no fault"""
    trial.get_acquainted()
    with trial.program.frozen():
        trial.hand_over(2 * BATCH)
    trial.settle()
    trial.require_single_effects()
    if any(not (each.is_bounded or each.auto_ack) for each in trial.subscriptions()):
        raise FlawError(causes.NO_PREFETCH)


def kill(trial: ConsumerTrial) -> None:
    """SIGKILL while it holds messages"""
    with trial.program.frozen():
        trial.hand_over(BATCH)
        trial.kill()
    trial.settle()
    if trial.is_auto_ack:
        raise FlawError(causes.AUTO_ACK)
    for pause in trial.moments_at_work(ROUNDS):
        with trial.program.frozen():
            trial.hand_over(BATCH)
        time.sleep(pause)
        trial.kill()
        trial.settle()


def kill_at_ack(trial: ConsumerTrial) -> None:
    """SIGKILL just as an ack leaves it"""
    link = trial.stage.link
    for _ in range(ROUNDS):
        if trial.is_auto_ack:
            raise NotPlacedError(NO_ACKS)
        link.freeze_at("Basic.Ack", trial.program.group)
        trial.orders.send(trial.orders.new_ids(BATCH))
        trial.rig.wait(lambda: not link.is_armed, trial.orders.progress)
        if link.disarm():
            trial.settle()
            raise NotPlacedError(NO_ACKS)
        trial.kill()
        trial.settle()


def sigterm(trial: ConsumerTrial) -> None:
    """SIGTERM in the middle of its work"""
    program = trial.program
    for pause in trial.moments_at_work(ROUNDS):
        strays = program.strays()
        with program.frozen():
            trial.hand_over(BATCH)
        time.sleep(pause)
        trial.rig.note("SIGTERM")
        program.signal(signal.SIGTERM, strays)
        try:
            poll(lambda: program.has_ended, trial.rig.patience + BATCH * trial.work, str)
        except WaitTimeoutError:
            raise FlawError(causes.IGNORES_SIGTERM, output=trial.stage.output()) from None
        trial.start()
        trial.settle()


def cut_at_ack(trial: ConsumerTrial) -> None:
    """The connection is cut in place of an ack"""
    if trial.is_auto_ack:
        raise NotPlacedError(NO_ACKS)
    link, began = trial.stage.link, time.time()
    link.cut_at("Basic.Ack", sender="client")
    trial.orders.send(trial.orders.new_ids(BATCH))
    if not trial.rig.await_cut(link, trial.orders.progress):
        trial.settle()
        raise NotPlacedError(NO_ACKS)
    trial.await_return(began, causes.NEVER_BACK)


def duplicate(trial: ConsumerTrial) -> None:
    """Each message is sent twice, some after a restart"""
    early = trial.orders.new_ids(2)
    trial.orders.send(early)
    trial.settle()
    trial.await_effects()
    trial.kill()
    with trial.program.frozen():
        trial.orders.send([*early, *sorted(trial.orders.new_ids(3) * 2)])
    trial.settle()


def restart(trial: ConsumerTrial) -> None:
    """The broker restarts"""
    is_durable, began = trial.stage.facts().get("durable"), time.time()
    trial.stage.sandbox.hang_up()
    with trial.program.frozen():
        trial.hand_over(BATCH)
        trial.rig.note("broker stopped")
        trial.rig.node.stop()
    trial.rig.node.start()
    # A client that backs off may now wait for as long again as the broker was away.
    trial.await_return(began, causes.NEVER_BACK, extra_patience=time.time() - began)
    if not is_durable:
        raise FlawError(causes.FLEETING_QUEUE)


def cancel(trial: ConsumerTrial) -> None:
    """Its queue is deleted and declared again"""
    if trial.stage.facts().get("exclusive"):
        raise NotPlacedError("Nobody else may delete an exclusive queue.")
    link = trial.stage.link
    link.stall()  # It hears of the cancel once the queue is back.
    with trial.stage.no_route_from(DEFAULT_EXCHANGE):
        trial.rig.note("consumer cancelled")
    began = time.time()
    link.resume()
    trial.await_return(began, causes.IGNORES_CANCEL)


def poison(trial: ConsumerTrial) -> None:
    """A message that it cannot parse"""
    orders = trial.orders
    # Retries are hurried, or an endless round of them would look like one.
    with trial.stage.overruled(waiting := _waiting_queues(trial.stage), {"message-ttl": 20}):
        with trial.program.frozen():
            orders.send([*orders.new_ids(1), orders.new_poison(), *orders.new_ids(3)])
        trial.settle(quiet=1 if waiting else 0.2)


def _waiting_queues(stage: Stage) -> list[str]:
    """Those that send a message back after a delay: their own TTL, or else the message's."""
    policies, router = stage.sandbox.policies(), Router(stage.sandbox)

    def sends_back(queue: Facts) -> bool:
        chosen = settings(queue, policies, "x-")
        dlx, key = chosen.get("dead-letter-exchange"), chosen.get("dead-letter-routing-key")
        if dlx is None or chosen.get("message-ttl", 0) > LONGEST_RETRY_MS:
            return False
        _, bindings = router.downstream(dlx, Probe(dlx, key) if key else None)
        return any(each["destination"] == stage.queue for each in bindings)

    others = (each for each in stage.sandbox.listing("queues") if each["name"] != stage.queue)
    return [each["name"] for each in others if sends_back(each)]


# The poison is last, since a copy of it may still be waiting for a retry.
DRILLS = {
    drill.__name__.replace("_", "-"): drill
    for drill in (
        *(backlog, kill, kill_at_ack, sigterm, cut_at_ack),
        *(duplicate, restart, cancel, poison),
    )
}
