"""One publisher, with threads, cuts, stalls, nacks, returns, timeouts and interrupts at once."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pika
import pytest

from labsupport import ConfirmedPublisher, UnconfirmedError
from support import declare, interrupted, outcomes, stored_ids

ROUTES = {
    ("", "open"): 20,
    ("amq.direct", "open"): 8,
    ("", "full"): 2,
    ("", "nowhere"): 2,
    ("missing", "open"): 0.2,
}
TIMEOUTS = [0, 0.001, 0.02, None, None, None]
HARMS = ["cut", "Basic.Publish", "Basic.Ack"] * 2 + [0.01, 0.05, 0.4, 0.4]  # Seconds of a stall.
THREADS = 4


@dataclass
class Model:
    """What the callers know, and nothing that they were not told."""

    routes: dict = field(default_factory=dict)
    taken: list = field(default_factory=list)
    perhaps_taken: list = field(default_factory=list)
    waited: list = field(default_factory=list)
    waited_in_vain: list = field(default_factory=list)
    reports: list = field(default_factory=list)
    told: list = field(default_factory=list)


def call_at_random(publisher, model, chance, thread, done):
    for step in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
        message_id = f"{thread}-{step}"
        route = model.routes[message_id] = chance.choices(list(ROUTES), ROUTES.values())[0]
        message = (
            *route,
            "x" * chance.choice([1, 5000]),
            pika.BasicProperties(message_id=message_id),
        )
        action = chance.choices(["publish", "interrupt", "wait", "flush"], [20, 3, 3, 1])[0]
        timeout, nth = chance.choice(TIMEOUTS), chance.randint(1, 25)
        try:
            if action == "flush":
                model.reports.append(publisher.flush(timeout))
            elif action == "wait":
                model.waited.append(publisher.publish_and_wait(*message, timeout))
            elif action == "publish":
                model.taken.append(publisher.publish(*message))
            elif interrupted(lambda message=message: publisher.publish(*message), nth):
                model.perhaps_taken.append(message_id)
            else:
                model.taken.append(message_id)
        except UnconfirmedError as error:
            model.waited_in_vain += error.report.failures
        except TimeoutError:
            assert action in ("publish", "interrupt")


def harm_at_random(link, chance):
    for harm in chance.sample(HARMS, len(HARMS)):
        time.sleep(chance.uniform(0.05, 0.25))
        if harm == "cut":
            link.cut()
        elif isinstance(harm, str):
            link.cut_at(harm, nth=chance.randint(1, 5))
        else:
            link.stall()
            time.sleep(harm)
            link.resume()


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 12))]
)
def test_each_message_gets_one_outcome_and_the_queue_agrees(lab, seed):
    declare(lab, "open", queue_type="quorum" if seed % 3 else "classic")
    declare(lab, "full", max_length=0, overflow="reject-publish")
    with lab.connect() as connection:
        connection.channel().queue_bind("open", "amq.direct")
    link, model, resends = lab.link(2, record=False), Model(), 2 * (seed // 2 % 2)
    on_outcome = (lambda outcome, id: model.told.append((id, outcome))) if seed % 2 else None
    options = {"window": 20, "timeout": 0.3, "resends": resends, "backoff": 0.005}
    with ConfirmedPublisher(link.url, on_outcome=on_outcome, **options) as publisher:
        done = threading.Event()
        with ThreadPoolExecutor(THREADS) as pool:
            callers = [
                pool.submit(call_at_random, publisher, model, random.Random(f"{seed}-{n}"), n, done)
                for n in range(THREADS)
            ]
            try:
                harm_at_random(link, random.Random(seed))
            finally:
                done.set()
        for caller in callers:
            caller.result()
        model.reports.append(publisher.flush())
        link.cut()
    with ConfirmedPublisher(lab.url) as after:  # Behind whatever the broker had yet to store.
        after.publish_and_wait("", "open", "x", pika.BasicProperties(message_id="last"))
    stored = Counter(id for id in stored_ids(lab, "open") if id != "last")

    failures = [each for report in model.reports for each in report.failures] + model.waited_in_vain
    fates = {failure.message_id: failure.outcome for failure in failures}
    assert len(fates) == len(failures) and fates.keys().isdisjoint(model.waited)
    # An interrupted message that was confirmed is known only by its being in the queue.
    confirmed = {*model.taken, *model.waited, *(stored.keys() & model.perhaps_taken)} - fates.keys()
    assert sum(report.confirmed for report in model.reports) + len(model.waited) == len(confirmed)
    assert confirmed <= stored.keys() <= confirmed | fates.keys()
    fates |= dict.fromkeys(confirmed, "confirmed")
    assert Counter(fates.values()) == {
        name: publisher.counters[name] for name in set(fates.values())
    }
    assert sum(sum(outcomes(each)) for each in model.reports) == (
        len(fates) - len(model.waited) - len(model.waited_in_vain)
    )
    if on_outcome:
        assert sorted(model.told) == sorted(fates.items())
    never_sent = {failure.message_id for failure in failures if not failure.sent}
    assert never_sent.isdisjoint(stored)
    assert max(stored.values()) <= 1 + resends
    for outcome, key in ("returned", "nowhere"), ("nacked", "full"), ("confirmed", "open"):
        assert {model.routes[id][1] for id in fates if fates[id] == outcome} == {key}
    assert never_sent and model.perhaps_taken and "unknown" in fates.values()
