from typing import Any

from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    WrongError,
    declare,
    expect,
    open_channel,
    orders,
)
from labsupport.link.frames import Frame


def settle(lab: Lab, answer: Answer) -> str:
    bodies = dict(enumerate(orders(600), 1))
    answers: list[Any] = []
    declare(lab, "invoices", {"x-queue-type": "quorum"})
    with open_channel(lab) as channel:
        channel.confirm_delivery(lambda frame: answers.append(frame.method))
        for number, body in bodies.items():
            # An unroutable message is confirmed at once, ahead of its turn.
            channel.basic_publish(
                "", "invoices" if number % 100 != 1 else "nowhere", body
            )
        lab.wait_until(
            lambda: any(each.delivery_tag == len(bodies) for each in answers)
        )
    pending = dict(bodies)
    for each in answers:
        tag, multiple = each.delivery_tag, each.multiple
        covered = [
            number for number in pending if number == tag or (multiple and number < tag)
        ]
        left = [number for number in pending if number not in covered]
        call = f"settle(pending, {tag}, multiple={multiple})"
        expect(
            f"{call} returned:",
            answer(pending, tag, multiple),
            [bodies[n] for n in covered],
        )
        expect(f"After {call}, pending holds:", list(pending), left)
    return "Every message was settled exactly once."


def publish_invoices(lab: Lab, answer: Answer) -> str:
    bodies, window = orders(45), 10
    declare(lab, "invoices", {"x-max-length": 38, "x-overflow": "reject-publish"})
    link = lab.link(rtt_ms=40)
    with open_channel(lab, via=link) as channel:
        nacked = list(answer(channel, list(bodies), window) or [])
    expect("The queue holds:", lab.drain("invoices"), bodies[:38])
    expect("You returned, as nacked:", sorted(nacked), bodies[38:])
    most = _most_unanswered(link.frames("Basic.Publish", "Basic.Ack", "Basic.Nack"))
    if not 1 < most <= window:
        raise WrongError(
            f"With a window of {window}, the most unanswered at once was {most}."
        )
    return "The wire was kept busy, within the window, and no nack was missed."


def _most_unanswered(frames: list[Frame]) -> int:
    unanswered: set[int] = set()
    published = most = 0
    for frame in frames:
        if frame.name == "Basic.Publish":
            published += 1
            unanswered.add(published)
            most = max(most, len(unanswered))
        else:
            tag = frame.method.delivery_tag
            unanswered -= set(range(1 if frame.method.multiple else tag, tag + 1))
    return most
