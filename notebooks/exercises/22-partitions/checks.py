import socket
from dataclasses import replace

import pika

from labsupport import faults
from labsupport.broker.node import Node
from labsupport.lab import Lab
from labsupport.learning.checking import Answer, WrongError, declare, expect, send

QUORUM = {"x-queue-type": "quorum"}
# On a busy machine a healthy node can miss a right answer's deadline.
TRIES = 3


def _make_it_nack(lab: Lab, queue: str) -> None:
    lab.set_policy("full", queue, {"max-length": 0, "overflow": "reject-publish"})
    lab.wait_until(lambda: send(lab, queue, "one too many").nacked, timeout=60)


def _yes_or_no(said: object) -> bool:
    if not isinstance(said, bool):
        raise WrongError(f"You returned {said!r}. Return True or False.")
    return said


def _ask(url: str, answer: Answer) -> bool:
    connection = pika.Connection(pika.URLParameters(url))
    try:
        return _yes_or_no(answer(connection.channel()))
    except TimeoutError:
        raise WrongError(
            "No answer came, and your wait raised TimeoutError. Return False instead."
        ) from None
    finally:
        connection.abort(timeout=0.3)


def is_healthy(lab: Lab, answer: Answer) -> str:
    declare(lab, "probe", QUORUM)
    far_away = lab.link(rtt_ms=200)
    if not any(_ask(far_away.url, answer) for _ in range(TRIES)):
        raise WrongError("You returned False for a healthy node, 200 ms away.")

    lab.nodes[1].cut_off()
    if _ask(lab.urls[1], answer):
        raise WrongError(
            "You returned True for a node that is cut off. "
            "It cannot have stored anything in 'probe'."
        )

    _make_it_nack(lab, "probe")
    if _ask(lab.url, answer):
        raise WrongError("You returned True when the queue was full, and nacked.")
    return "It passed a distant node, and failed a cut-off one and a full queue."


def _place_past(
    lab: Lab, answer: Answer, urls: list[str], case: str, frozen: Node | None = None
) -> None:
    """Only the first of `urls` is of no use."""
    try:
        if frozen:
            frozen.freeze()
        placed = any(_yes_or_no(answer(list(urls), case)) for _ in range(TRIES))
    finally:
        if frozen:
            frozen.thaw()
    if not placed:
        raise WrongError(f"With {case}, you returned False. The other two were well.")
    stored = [each for each in lab.take("orders") if each.body == case.encode()]
    if not stored:
        raise WrongError(
            f"With {case}, you returned True, and 'orders' lacks the order."
        )
    for message in stored:
        expect("The order's message ID:", message.properties.message_id, case)


def place_order(lab: Lab, answer: Answer) -> str:
    declare(lab, "orders", QUORUM)
    one, two, three = lab.urls
    # A publish that meets a closed channel is the answer's to deal with.
    with faults.ignoring(faults.is_due_to_closing):
        with socket.socket() as unheard:
            unheard.bind(("127.0.0.1", 0))
            dead = replace(lab.address, port=unheard.getsockname()[1]).url
            _place_past(lab, answer, [dead, one, two], "a dead node first")
            far_away = lab.link(rtt_ms=350).url
            if not any(answer([dead, far_away], "from afar") for _ in range(TRIES)):
                raise WrongError("You gave up on a healthy node that is 350 ms away.")

        _place_past(lab, answer, [three, one, two], "a frozen node first", lab.nodes[2])
        lab.nodes[1].cut_off()
        _place_past(lab, answer, [two, one, three], "a cut-off node first")

        _make_it_nack(lab, "orders")
        if _yes_or_no(answer([one, three], "an order too many")):
            raise WrongError("You returned True for an order that every node nacked.")
    return (
        "Your order got past a dead node, a frozen one and a cut-off one under its own "
        "ID. You waited for a distant one, and did not take a nack for a confirm."
    )
