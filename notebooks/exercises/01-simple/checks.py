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
    declare(lab, "orders")
    for order in (
        {"id": "order-42", "item": "tea cosy"},
        {"id": "order-43", "item": 'a 12" tray', "gift": True},
    ):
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
    return "Both orders arrived as JSON, each under its own ID."


def take_orders(lab: Lab, answer: Answer) -> str:
    declare(lab, "orders")
    left = orders(6)
    send(lab, "orders", left)
    for limit in (3, 0, 1, 4, 2):
        asked = f"Asked for {limit} of {len(left)}, you returned:"
        expect(asked, run_on_channel(lab, answer, limit), left[:limit])
        left = left[limit:]
        expect(
            "Messages left after you disconnected:",
            lab.counts("orders").total,
            len(left),
        )
    send(lab, "orders", bodies := ["order 7", "", "order 8"])
    asked = "Asked for 3 messages, of which one has an empty body, you returned:"
    expect(asked, run_on_channel(lab, answer, 3), bodies)
    expect("Messages left after you disconnected:", lab.counts("orders").total, 0)
    return "You took what was asked for, and it stayed taken."
