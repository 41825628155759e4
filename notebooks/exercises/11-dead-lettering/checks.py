import contextlib
from collections.abc import Mapping
from typing import Any

from labsupport.lab import Lab
from labsupport.learning.checking import (
    PATIENCE,
    Answer,
    WrongError,
    declare,
    expect,
    open_channel,
    run_on_channel,
    send,
)
from labsupport.waiting import WaitTimeoutError


def settings(lab: Lab, queue: str) -> dict[str, Any]:
    """What the broker applies to a queue, by argument or policy, without the `x-`."""
    lab.counts(queue)  # Says so if there is no such queue.
    api, vhost = lab.broker.api, lab.address.vhost
    facts = api.get("queues", vhost, queue)
    found = {"queue-type": facts["type"]}
    if facts.get("policy"):
        found |= api.get("policies", vhost, facts["policy"])["definition"]
    return found | {k.removeprefix("x-"): v for k, v in facts["arguments"].items()}


def publish_and_reject(lab: Lab, queue: str, exchange: str, key: str) -> None:
    """The consumer is there first, so the message has no time to expire."""
    rejected = []

    def reject(channel: Any, method: Any, _properties: Any, body: bytes) -> None:
        channel.basic_reject(method.delivery_tag, requeue=False)
        rejected.append(body)

    with open_channel(lab) as channel:
        channel.basic_consume(queue, reject)
        send(lab, key, [key], exchange)
        with contextlib.suppress(WaitTimeoutError):
            lab.wait_until(lambda: rejected, PATIENCE)
    if not rejected:
        raise WrongError(f"A message with the key {key!r} never reached {queue!r}.")
    lab.wait_for(queue, ready=0, unacked=0)


def await_letters(lab: Lab, source: str, target: str, count: int) -> None:
    """Call this once they have left the source. Only a quorum queue can be late."""
    types = {settings(lab, queue)["queue-type"] for queue in (source, target)}
    with contextlib.suppress(WaitTimeoutError):
        patience = 0.3 if types == {"classic"} else PATIENCE
        lab.wait_until(lambda: lab.counts(target).ready >= count, patience)


def declare_payments(lab: Lab, answer: Answer) -> str:
    run_on_channel(lab, answer)
    ttl = settings(lab, "payments").get("message-ttl")
    if ttl not in (300, 301):
        wait = "for ever" if ttl is None else f"for {ttl} ms"
        raise WrongError(f"The broker lets a payment wait {wait}, and not for 300 ms.")
    if (kept := settings(lab, "failed-payments").get("message-ttl", 60_000)) < 60_000:
        raise WrongError(
            f"A payment expires from 'failed-payments' too, after {kept} ms. "
            "Nobody would have time to look at it."
        )

    publish_and_reject(lab, "payments", "", "payments")
    await_letters(lab, "payments", "failed-payments", 1)
    landed = lab.counts("failed-payments").ready
    expect("In 'failed-payments' after one was rejected:", landed, 1)

    send(lab, "payments", ["forgotten"])
    lab.wait_for("payments", ready=0)
    await_letters(lab, "payments", "failed-payments", 2)
    reasons = [
        (message.properties.headers or {}).get("x-first-death-reason")
        for message in lab.take("failed-payments")
    ]
    what = "After another was left waiting, 'failed-payments' has those that were:"
    expect(what, reasons, ["rejected", "expired"])
    return "A rejected payment and one that waited 300 ms both left a body to examine."


def post_mortem(lab: Lab, answer: Answer) -> str:
    def dies_into(target: str, queue: str, cause: dict[str, int]) -> None:
        route = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": target}
        declare(lab, queue, {**route, **cause})

    def examine(wanted: dict[str, tuple[str, str]]) -> None:
        lab.wait_for("morgue", ready=len(wanted))
        found = run_on_channel(lab, answer)
        if found is None:
            raise WrongError("post_mortem returned nothing. Is a `return` missing?")
        if isinstance(found, Mapping):
            found = {k: tuple(v) if type(v) is list else v for k, v in found.items()}
        expect(f"Your findings on {len(wanted)} bodies:", found, wanted)
        expect("Left in the morgue after you disconnected:", lab.drain("morgue"), [])

    declare(lab, "morgue")
    dies_into("morgue", "offers", {"x-message-ttl": 1})
    dies_into("offers", "prices", {"x-max-length": 1})
    dies_into("offers", "wait", {"x-message-ttl": 1})
    dies_into("wait", "orders", {})

    send(lab, "offers", ["flash sale"])
    send(lab, "prices", ["old price", "new price"])
    examine({"flash sale": ("offers", "expired"), "old price": ("prices", "maxlen")})

    send(lab, "prices", ["newer price"])
    send(lab, "wait", ["reminder"])
    with open_channel(lab) as channel:
        send(lab, "orders", ["garbled order"])
        method, _, _ = channel.basic_get("orders")
        channel.basic_reject(method.delivery_tag, requeue=False)
    examine(
        {
            "new price": ("prices", "maxlen"),
            "reminder": ("wait", "expired"),
            "garbled order": ("orders", "rejected"),
        }
    )
    examine({})
    return "You traced five bodies back to where each first went wrong."


def declare_shipping(lab: Lab, answer: Answer) -> str:
    def expect_letters(what: str, queue: str, other: str, wanted: list[str]) -> None:
        failed = f"failed-{queue}"
        await_letters(lab, queue, failed, len(wanted))
        expect(f"{what} In {failed!r}:", lab.drain(failed), wanted)
        strays = lab.drain(f"failed-{other}")
        expect(f"{what} In 'failed-{other}', the wrong team's queue:", strays, [])

    run_on_channel(lab, answer)
    for kind, other in ("parcel", "pallets"), ("pallet", "parcels"):
        queue = f"{kind}s"
        for exchange, key in (
            ("shipping", f"{kind}.uk"),
            ("shipping", f"{kind}.fr.chilled"),
            ("", queue),
            ("shipping", f"{kind}.us.ny.express.fragile.insured"),
            ("shipping", kind),
        ):
            publish_and_reject(lab, queue, exchange, key)
            what = f"A job with the key {key!r} was rejected."
            expect_letters(what, queue, other, [key])

        jobs = [f"job {number}" for number in range(1, 9)]
        send(lab, f"{kind}.de", jobs, "shipping")
        expect(f"Of eight jobs, {queue!r} kept:", lab.drain(queue), jobs[-3:])
        expect_letters("Five jobs were pushed out.", queue, other, jobs[:-3])
        expect(f"Jobs for {queue!r} that reached {other!r}:", lab.drain(other), [])

        applied = settings(lab, f"failed-{queue}")
        for limit in ("max-length", "max-length-bytes", "message-ttl", "expires"):
            if limit in applied:
                raise WrongError(
                    f"'failed-{queue}' has {limit!r} set to {applied[limit]}, "
                    "so one day it will drop a job that nobody has seen."
                )
    return "Rejected or pushed out, all 20 jobs reached their own team's queue."
