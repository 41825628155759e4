import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import pika

from labsupport.lab import Lab
from labsupport.learning.checking import (
    PATIENCE,
    Answer,
    WrongError,
    declare,
    expect,
    open_channel,
    orders,
    run_on_channel,
    send,
)
from labsupport.messaging import (
    ConfirmedPublisher,
    PermanentError,
    Report,
    UnconfirmedError,
)
from labsupport.waiting import WaitTimeoutError

WAITS_MS = {"wait-1m": 60_000, "wait-2m": 120_000, "wait-4m": 240_000}
TARGETS = [*WAITS_MS, "parked"]
ACKED_EARLY = (
    "You let go of the original before its copy was confirmed. "
    "A crash at that moment would lose the order."
)


class UnheardPublisher(ConfirmedPublisher):
    """For a stalled link. It calls `on_wait` as a wait begins, and soon gives up."""

    on_wait: Callable[[], None]

    def flush(self, timeout: float | None = None) -> Report:
        self.on_wait()
        return super().flush(0.05)

    def publish_and_wait(
        self,
        exchange: str,
        routing_key: str,
        body: bytes | str,
        properties: pika.BasicProperties | None = None,
        timeout: float | None = None,
    ) -> str:
        self.on_wait()
        return super().publish_and_wait(exchange, routing_key, body, properties, 0.05)


@contextlib.contextmanager
def unheard_publisher(
    lab: Lab, channel: Any, queue: str
) -> Iterator[tuple[ConfirmedPublisher, list[int]]]:
    """A publisher whose copies never arrive, and the queue's total at each wait."""
    totals: list[int] = []

    def look() -> None:
        channel.queue_declare(queue, passive=True)  # Any ack is ahead of this.
        totals.append(lab.counts(queue).total)

    link = lab.link(record=False)
    publisher = UnheardPublisher(link.url)
    publisher.on_wait = look
    try:
        link.stall()
        yield publisher, totals
    finally:
        link.resume()
        with contextlib.suppress(UnconfirmedError):
            publisher.close(0)


def labels(order: str, **headers: Any) -> dict[str, Any]:
    """The properties that an order's sender gave it."""
    return {
        "message_id": order.replace(" ", "-"),
        "content_type": "text/plain",
        "content_encoding": "utf-8",
        "correlation_id": "basket-7",
        "reply_to": "receipts",
        "type": "order.placed",
        "app_id": "checkout",
        "priority": 3,
        "timestamp": 1_700_000_000,
        "headers": {"shop": "Leeds", **headers},
    }


def expect_labels(order: str, properties: Any) -> None:
    sent = labels(order)
    expect("The copy's message ID:", properties.message_id, sent["message_id"])
    shop = (properties.headers or {}).get("shop")
    expect("The sender's header 'shop', in the copy:", shop, sent["headers"]["shop"])
    for name in sorted(sent.keys() - {"message_id", "headers"}):
        expect(f"The copy's property {name!r}:", getattr(properties, name), sent[name])


class StolenCardError(PermanentError):
    """An application's own kind of permanent error."""


def time_to_live(lab: Lab, queue: str) -> int | None:
    """In milliseconds, by argument or by policy. A stopwatch would time the machine."""
    lab.counts(queue)  # Says so if there is no such queue.
    api, vhost = lab.broker.api, lab.address.vhost
    facts = api.get("queues", vhost, queue)
    ttl: int | None = facts["arguments"].get("x-message-ttl")
    if ttl is None and facts.get("policy"):
        policy = api.get("policies", vhost, facts["policy"])
        ttl = policy["definition"].get("message-ttl")
    return ttl


def declare_cooling_off(lab: Lab, answer: Answer) -> str:
    def wrong_wait(ttl: int | None) -> WrongError:
        wait = "for ever" if ttl is None else f"for {ttl} ms"
        return WrongError(f"The broker holds an order back {wait}, and not for 500 ms.")

    run_on_channel(lab, answer)
    if (ttl := time_to_live(lab, "cooling-off")) is None or ttl > 550:
        raise wrong_wait(ttl)
    if (kept := time_to_live(lab, "ready")) is not None and kept < 60_000:
        raise WrongError(f"An order expires from 'ready' too, after {kept} ms.")

    send(lab, "cooling-off", orders(3))
    lab.wait_for("cooling-off", ready=0)
    queues = lab.broker.api.get("queues", lab.address.vhost, columns="name,type")
    types = [
        each["type"] for each in queues if not each["name"].startswith("rabbitlab")
    ]
    # Between two classic queues, what has left the one is in the other, or lost.
    patience = 0.3 if types == ["classic", "classic"] else PATIENCE
    with contextlib.suppress(WaitTimeoutError):
        lab.wait_until(lambda: lab.counts("ready").ready >= 3, patience)
    messages = lab.take("ready")
    arrived = [message.body.decode() for message in messages]
    expect("Three orders left 'cooling-off'. In 'ready':", arrived, orders(3))

    deaths = messages[0].properties.headers["x-death"]
    for death in deaths:
        if death["reason"] == "maxlen":
            raise WrongError(
                f"A length limit on {death['queue']!r} pushed an order out "
                "before its time was up, to make room for the next."
            )
    expired_in = (death["queue"] for death in deaths if death["reason"] == "expired")
    waited = sum(time_to_live(lab, queue) or 0 for queue in expired_in)
    if not 450 <= waited <= 550:
        raise wrong_wait(waited)
    return f"Three orders waited for {waited} ms, with no code running."


def replay_parked(lab: Lab, answer: Answer) -> str:
    def park(count: int) -> None:
        with ConfirmedPublisher(lab.url) as publisher:
            for order in orders(count):
                properties = pika.BasicProperties(**labels(order))
                publisher.publish("", "parked", order, properties)

    def replay(moved: list[str], left: int, why: str) -> None:
        with ConfirmedPublisher(lab.url) as publisher:
            with contextlib.suppress(UnconfirmedError):  # That is one way to stop.
                run_on_channel(lab, answer, publisher)
            publisher.flush()
        lab.wait_for("parked", unacked=0)
        expect(f"{why} Still parked:", lab.counts("parked").total, left)
        copies = lab.take("orders") if moved else []
        expect(f"{why} It got:", [copy.body.decode() for copy in copies], moved)
        for order, copy in zip(moved, copies, strict=True):
            expect_labels(order, copy.properties)

    declare(lab, "parked")
    declare(lab, "orders", {"x-max-length": 3, "x-overflow": "reject-publish"})
    park(5)
    replay(orders(3), 2, "'orders' had room for 3 of 5.")
    replay(orders(5)[3:], 0, "'orders' had room for the other 2.")

    park(2)
    with open_channel(lab) as channel:
        channel.queue_delete("orders")
    replay([], 2, "The check deleted 'orders' on purpose, so a copy was returned.")

    with open_channel(lab) as channel:
        with unheard_publisher(lab, channel, "parked") as (publisher, totals):
            with contextlib.suppress(UnconfirmedError):
                answer(channel, publisher)
    lab.wait_for("parked", unacked=0)
    if totals and totals[0] < 2:
        raise WrongError(ACKED_EARLY)
    what = "The broker never answered the publisher. Still parked:"
    expect(what, sorted(lab.drain("parked")), orders(2))
    return (
        "The copies kept their properties. When one was nacked, returned "
        "or never answered, its original stayed parked."
    )


def retry_or_park(lab: Lab, answer: Answer) -> str:
    with open_channel(lab, "orders", "parked") as channel:
        for queue, ttl in WAITS_MS.items():
            arguments = {
                "x-message-ttl": ttl,
                "x-dead-letter-exchange": "",
                "x-dead-letter-routing-key": "orders",
            }
            channel.queue_declare(queue, durable=True, arguments=arguments)
    with ConfirmedPublisher(lab.url) as publisher:
        follow_orders(lab, answer, publisher)
        refuse_copies(lab, answer, publisher)
    return (
        "An order waited 1, 2, 4, 4 and 4 minutes, and was parked with its reason. "
        "A hopeless one was parked at once. No unconfirmed copy cost an order."
    )


def follow_orders(lab: Lab, answer: Answer, publisher: ConfirmedPublisher) -> None:
    """The check does not sit out a wait. It carries each copy back to `orders`."""

    def fail(what: str, order: str, sent: Any, error: Exception, target: str) -> Any:
        publisher.publish_and_wait("", "orders", "another order")
        publisher.publish_and_wait("", "orders", order, sent)
        with open_channel(lab) as channel:
            channel.basic_get("orders")  # In hand, as it would be with a prefetch.
            answer(publisher, channel, *channel.basic_get("orders"), error)
            if failures := publisher.flush().failures:
                raise WrongError(f"{what} Its copy was lost: {failures[0].reason}.")
            copies = {queue: take(channel, queue) for queue in TARGETS}
        places = [queue for queue in TARGETS for _ in copies[queue]]
        expect(f"{what} A copy went to:", places, [target])
        lab.wait_for("orders", unacked=0)
        if "another order" not in (left := lab.drain("orders")):
            raise WrongError(
                "The channel had another order in hand, and you acked or dropped "
                "that one too. Nobody had handled it, so it is lost."
            )
        if order in left:
            raise WrongError(
                f"{what} You sent a copy but did not ack the original, "
                "so now there are two."
            )
        expect(f"{what} Left in 'orders':", left, ["another order"])
        [(properties, body)] = copies[target]
        expect("The copy's body:", body, order.encode())
        expect_labels(order, properties)
        expiration = properties.expiration
        if expiration and int(expiration) < WAITS_MS.get(target, float("inf")):
            raise WrongError(
                f"The copy in {target!r} will expire after only {expiration} ms."
            )
        reason = properties.headers.get("parked-because")
        if target == "parked" and str(error) not in str(reason):
            expect("The header 'parked-because':", reason, str(error))
        return properties

    def new(order: str, **headers: Any) -> pika.BasicProperties:
        return pika.BasicProperties(**labels(order, **headers))

    timeout, copy = TimeoutError("no answer from the bank"), new("order 1")
    for attempt, target in enumerate([*WAITS_MS, "wait-4m", "wait-4m", "parked"], 1):
        copy = fail(f"Attempt {attempt} failed.", "order 1", copy, timeout, target)
        if target != "parked":
            what = f"After attempt {attempt}, the copy's header 'attempt':"
            expect(what, copy.headers.get("attempt"), attempt + 1)

    what = "Attempt 2 failed, for an order that another consumer tried first."
    fail(what, "order 2", new("order 2", attempt=2), OSError("no route"), "wait-2m")
    stolen = PermanentError("the card is stolen")
    what = "Attempt 1 failed with a PermanentError."
    fail(what, "order 3", new("order 3"), stolen, "parked")
    what = "Attempt 1 failed with a subclass of PermanentError."
    fail(what, "order 3", new("order 3"), StolenCardError("reported lost"), "parked")
    for error, target in (timeout, "wait-1m"), (stolen, "parked"):
        hurried = pika.BasicProperties(**labels("order 4"), expiration="50000")
        fail("An order with an expiration failed.", "order 4", hurried, error, target)


def refuse_copies(lab: Lab, answer: Answer, publisher: ConfirmedPublisher) -> None:
    """These orders have no headers at all."""

    def fail(channel: Any, through: ConfirmedPublisher, why: str) -> None:
        for error in TimeoutError("no answer"), PermanentError("no such card"):
            publisher.publish_and_wait("", "orders", "order 5")
            answer(through, channel, *channel.basic_get("orders"), error)
            ConfirmedPublisher.flush(through, 0)
            if any(total < 1 for total in totals):
                raise WrongError(ACKED_EARLY)
            back = [body.decode() for _, body in take(channel, "orders")]
            expect(f"{why} Back in 'orders':", back, ["order 5"])
            expect(f"{why} Still unacked:", lab.counts("orders").unacked, 0)

    totals: list[int] = []
    with open_channel(lab) as channel:
        for queue in TARGETS:
            channel.queue_delete(queue)
        fail(channel, publisher, "The copy's queue was missing, so it was returned.")
        for queue in TARGETS:
            full = {"x-max-length": 0, "x-overflow": "reject-publish"}
            channel.queue_declare(queue, durable=True, arguments=full)
        fail(channel, publisher, "The copy's queue was full, so it was nacked.")
        with unheard_publisher(lab, channel, "orders") as (unheard, totals):
            fail(channel, unheard, "The broker never answered the publisher.")


def take(channel: Any, queue: str) -> list[tuple[Any, bytes]]:
    """On the answer's own channel, so that it follows the answer's ack or reject."""
    taken = []
    while (message := channel.basic_get(queue, auto_ack=True))[0]:
        taken.append(message[1:])
    return taken
