from labsupport.lab import Lab
from labsupport.learning.checking import Answer, expect_routing, open_channel


def bind_pager(lab: Lab, answer: Answer) -> str:
    with open_channel(lab, "pager") as channel:
        channel.exchange_declare("logs", "topic")
        answer(channel)
    urgent = ["error", "pay.error", "order.pay.error", "order.pay.card.critical"]
    expect_routing(
        lab, "logs", [*urgent, "order.info", "error.page.info"], {"pager": urgent}
    )
    return "Every error wakes someone, and nothing else does."


def declare_subscribers(lab: Lab, answer: Answer) -> str:
    with open_channel(lab) as channel:
        channel.exchange_declare("events", "topic")
        answer(channel)
    wanted = {
        "eu-audit": ["eu.order.paid", "eu.order.refund", "eu.refund.paid.card"],
        "fulfilment": ["eu.order.paid", "us.order.paid.card"],
        "refunds": ["eu.refund.paid.card", "us.refund.asked"],
    }
    keys = [
        *wanted["eu-audit"],
        "us.order.paid.card",
        "us.refund.asked",
        "us.order.sent.eu",
    ]
    expect_routing(lab, "events", keys, wanted)
    return "Each subscriber got its own events and no others."
