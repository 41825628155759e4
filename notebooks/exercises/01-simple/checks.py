import json

from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    WrongError,
    declare,
    expect,
    orders,
    run_on_channel,
    send,
)


def send_order(lab: Lab, answer: Answer) -> str:
    order = {"id": "order-42", "item": "tea cosy"}
    declare(lab, "orders")
    run_on_channel(lab, answer, dict(order))
    messages = lab.take("orders")
    expect("Messages in the queue 'orders':", len(messages), 1)
    _, properties, body = messages[0]
    try:
        expect("The body, read as JSON:", json.loads(body), order)
    except ValueError:
        raise WrongError(f"The body should be JSON, and is {body!r}") from None
    expect("The content type:", properties.content_type, "application/json")
    expect("The message ID:", properties.message_id, order["id"])
    return "Any consumer can read that order and tell it from the others."


def take_orders(lab: Lab, answer: Answer) -> str:
    declare(lab, "orders")
    sent = orders(5)
    send(lab, "orders", sent)
    expect("Asked for 3 of 5, you returned:", run_on_channel(lab, answer, 3), sent[:3])
    expect("Messages left after you disconnected:", lab.counts("orders").total, 2)
    expect(
        "Asked for 3 of the last 2, you returned:",
        run_on_channel(lab, answer, 3),
        sent[3:],
    )
    return "You took what was asked for, and it stayed taken."
