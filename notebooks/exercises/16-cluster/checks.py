import contextlib
import socket
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pika
from pika.exceptions import AMQPConnectionError

from labsupport import faults
from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    WrongError,
    declare,
    expect,
    open_channel,
    orders,
    send,
)
from labsupport.link.frames import Frame
from labsupport.link.link import Link
from labsupport.messaging import ConfirmedPublisher
from labsupport.sandbox.inventory import Message

MOST_RESENDS = 10


@contextlib.contextmanager
def _dead_url(lab: Lab) -> Iterator[str]:
    """Refuses clients as a killed node does, and needs no boot afterwards."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        host, port = server.getsockname()
        # This pair keeps the port from going to another program.
        with socket.create_connection((host, port)), server.accept()[0]:
            server.close()
            yield replace(lab.address, host=host, port=port).url


def connect_to_any(lab: Lab, answer: Answer) -> str:
    link = lab.link()
    with _dead_url(lab) as one, _dead_url(lab) as another:
        # Three rounds, so that a node picked at random does not get through.
        for place in (1, 2, 0) * 3:
            urls = [one, another]
            urls.insert(place, link.url)
            case = f"With only urls[{place}] alive"
            try:
                connection = answer(urls)
            except AMQPConnectionError as error:
                raise WrongError(
                    f"{case}, your code raised {type(error).__name__}. "
                    "Any of the nodes may be the one that is up."
                ) from None
            if connection is None:
                raise WrongError(f"{case}, you returned None. Return the connection.")
            if not hasattr(connection, "channel"):
                kind = type(connection).__name__
                raise WrongError(f"{case}, you returned a {kind}, not a connection.")
            if not connection.is_open:
                raise WrongError(
                    "The connection that you returned is closed. "
                    "Leaving a `with` block closes it, even by `return`."
                )
            opened = len(link.frames("Channel.Open"))
            with connection:
                connection.channel()
            if len(link.frames("Channel.Open")) == opened:
                raise WrongError("Your connection does not lead to any of `urls`.")
    return "With two of three addresses dead, you found the third, wherever it stood."


def _fill_payments(lab: Lab) -> list[str]:
    """Publish until one is refused, or well past the limit. Returns the confirmed."""
    sent, confirmed = orders(1300), []
    with ConfirmedPublisher(lab.url) as publisher:
        # A full quorum queue still takes what is on its way, so send in small groups.
        for start in range(0, len(sent), 25):
            group = sent[start : start + 25]
            for body in group:
                publisher.publish("", "payments", body)
            failures = publisher.flush().failures
            failed = {failure.body.decode() for failure in failures}
            confirmed += [body for body in group if body not in failed]
            if failures:
                break
    return confirmed


def declare_payments(lab: Lab, answer: Answer) -> str:
    with open_channel(lab, via=lab.nodes[1]) as channel:
        answer(channel)
        lab.wait_for("payments", timeout=5)  # Node 1 may hear of it a moment later.
        facts = lab.broker.api.get("queues", lab.address.vhost, "payments")
    copies = len(facts.get("members", [facts["node"]]))
    if copies < 3:
        raise WrongError(
            f"'payments' is a {facts['type']} queue on {copies} of the 3 nodes. "
            "Lose one that has a copy, and no majority of its copies is left."
        )

    confirmed = _fill_payments(lab)
    if dropped := set(confirmed) - set(lab.drain("payments")):
        raise WrongError(
            f"The queue confirmed {len(confirmed):,} payments, "
            f"and dropped {len(dropped):,} of them."
        )
    if len(confirmed) > 1250:
        raise WrongError(f"The queue grew to {len(confirmed):,} payments.")
    if len(confirmed) < 800:
        raise WrongError(
            f"The queue refused payments too early, at {len(confirmed):,}. "
            "It should have room for about 1,000."
        )

    expect("Of 5 payments, confirmed:", send(lab, "payments", orders(5)).confirmed, 5)
    lab.nodes[1].kill()
    with ConfirmedPublisher(lab.url, resends=10) as publisher:
        publisher.publish("", "payments", "order 6")
        expect("Of 1 more after the kill, confirmed:", publisher.flush(60).confirmed, 1)
    expect("After the kill:", sorted(set(lab.drain("payments"))), orders(6))
    return "It said no at about 1,000, dropped nothing, and outlived its node."


def _confirmed_in(frames: list[Frame]) -> set[bytes]:
    """The bodies whose ack got through to the publisher."""
    unanswered: dict[object, dict[int, bytes]] = defaultdict(dict)
    published: dict[object, int] = {}
    confirmed = set()
    for frame in frames:
        channel = (frame.connection, frame.channel)
        pending = unanswered[channel]
        if frame.name == "Channel.Open":
            published.pop(channel, None)
        elif frame.name == "Confirm.Select":
            published.setdefault(channel, 0)
        elif frame.name == "Basic.Publish" and channel in published:
            published[channel] += 1
            pending[published[channel]] = frame.body
        elif frame.name in ("Basic.Ack", "Basic.Nack") and frame.arrived:
            tag, multiple = frame.method.delivery_tag, frame.method.multiple
            for number in [n for n in pending if n == tag or (multiple and n < tag)]:
                body = pending.pop(number)
                if frame.name == "Basic.Ack":
                    confirmed.add(body)
    return confirmed


def _publish_through(
    link: Link,
    answer: Answer,
    wanted: list[str],
    before_connecting: Callable[[], None] = lambda: None,
) -> None:
    connections: list[Any] = []

    def connect() -> Any:
        before_connecting()
        connections.append(pika.Connection(pika.URLParameters(link.url)))
        return connections[-1]

    # A publish that meets the cut is dropped, and that is the answer's to deal with.
    with faults.ignoring(faults.is_due_to_closing):
        try:
            answer(connect, list(wanted))
        finally:
            for connection in connections:
                connection.abort(timeout=2)


def _expect_stored(story: str, stored: list[Message], wanted: list[str]) -> None:
    bodies = [message.body.decode(errors="replace") for message in stored]
    if missing := [order for order in wanted if order not in bodies]:
        raise WrongError(f"{story}, and these never reached the queue: {missing}")
    for body, (_, properties, _) in zip(bodies, stored, strict=True):
        expect(f"{story}. The message ID of {body!r}:", properties.message_id, body)
        if properties.delivery_mode != 2:
            raise WrongError(f"{story}, and {body!r} was not sent as persistent.")


def _judge_cut(lab: Lab, story: str, link: Link, wanted: list[str]) -> None:
    _expect_stored(story, lab.take("orders"), wanted)
    confirmed = _confirmed_in(link.frames())
    if unknown := [order for order in wanted if order.encode() not in confirmed]:
        raise WrongError(f"{story}, and you returned with no confirm for {unknown}.")
    resends = len(link.frames("Basic.Publish")) - len(wanted)
    if resends > MOST_RESENDS:
        raise WrongError(
            f"{story}. That cost more than {MOST_RESENDS} resends: {resends}. Resend "
            "only what had no confirm, and limit how much that can be."
        )


def _survive_a_nack(lab: Lab, answer: Answer) -> None:
    """The queue has room for three, and is emptied whenever it has refused one."""
    with open_channel(lab) as channel:
        channel.queue_delete("orders")
    declare(lab, "orders", {"x-max-length": 3, "x-overflow": "reject-publish"})
    link, done = lab.link(rtt_ms=10), threading.Event()
    stored: list[Message] = []

    def make_room() -> None:
        seen = 0
        while not done.wait(0.02):
            if (nacks := len(link.frames("Basic.Nack"))) > seen:
                seen = nacks
                stored.extend(lab.take("orders"))

    consumer = threading.Thread(target=make_room, daemon=True)
    consumer.start()
    try:
        _publish_through(link, answer, orders(5))
    finally:
        done.set()
        consumer.join()
    story = "The queue was full for a moment"
    _expect_stored(story, stored + lab.take("orders"), orders(5))


def publish_all(lab: Lab, answer: Answer) -> str:
    declare(lab, "orders")
    link = lab.link()
    _publish_through(link, answer, orders(3))
    if not link.frames("Basic.Publish"):
        raise WrongError("Nothing was published on a connection from `connect()`.")
    _expect_stored("Nothing went wrong", lab.take("orders"), orders(3))

    link = lab.link(rtt_ms=20)
    link.cut_at("Basic.Publish", nth=7)
    _publish_through(link, answer, orders(7))
    _judge_cut(lab, "The link was cut at the last publish", link, orders(7))

    link, attempts = lab.link(rtt_ms=20), 0

    def fail_over_slowly() -> None:
        nonlocal attempts
        attempts += bool(link.cuts)
        if attempts == 1:
            raise AMQPConnectionError("no node can be reached just now")
        if attempts == 2:
            link.cut_at("Channel.Open")

    link.cut_at("Basic.Ack", delivery_tag=15)
    _publish_through(link, answer, orders(30), fail_over_slowly)
    _judge_cut(lab, "The link was cut at a confirm", link, orders(30))

    _survive_a_nack(lab, answer)
    return (
        "Through lost connections and a nack, every order arrived under its own ID, "
        f"and no cut cost more than {MOST_RESENDS} resends."
    )
