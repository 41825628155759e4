from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    declare,
    eventually,
    expect,
    open_channel,
    run_on_channel,
    send,
)


def declare_payments(lab: Lab, answer: Answer) -> str:
    run_on_channel(lab, answer)

    def failed() -> int:
        return lab.counts("failed-payments").ready

    with open_channel(lab) as channel:
        channel.basic_consume(
            "payments", lambda ch, m, *_: ch.basic_reject(m.delivery_tag, False)
        )
        send(lab, "payments", ["declined"])
        eventually(lab, "In 'failed-payments' after one was rejected:", failed, 1)
    send(lab, "payments", ["forgotten"])
    eventually(lab, "In 'failed-payments' after another was left waiting:", failed, 2)
    reasons = [
        m.properties.headers["x-first-death-reason"]
        for m in lab.take("failed-payments")
    ]
    expect("They died because they were:", reasons, ["rejected", "expired"])
    return "Both failures left a body to examine."


def post_mortem(lab: Lab, answer: Answer) -> str:
    declare(lab, "morgue")
    for queue, target, cause in (
        ("offers", "morgue", "x-message-ttl"),
        ("prices", "offers", "x-max-length"),
    ):
        route = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": target}
        declare(lab, queue, {**route, cause: 1})
    send(lab, "offers", ["flash sale"])
    send(lab, "prices", ["old price", "new price"])
    lab.wait_for("morgue", ready=2)
    wanted = {"flash sale": ("offers", "expired"), "old price": ("prices", "maxlen")}
    expect("Your findings:", run_on_channel(lab, answer), wanted)
    expect("Left in the morgue:", lab.drain("morgue"), [])
    return "You traced each one back to where it first went wrong."
