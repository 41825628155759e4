import contextlib
import threading
from numbers import Integral
from typing import Any

from labsupport.lab import Lab
from labsupport.learning.checking import (
    PATIENCE,
    Answer,
    WrongError,
    declare,
    eventually,
    orders,
    send,
)
from labsupport.waiting import WaitTimeoutError

# Each is (work_ms, rtt_ms).
CONSUMERS = [(20, 100), (2, 20), (1, 200), (30, 20), (500, 20), (50, 0)]


def prefetch_for(lab: Lab, answer: Answer) -> str:
    """By a bound that holds on any machine. A timed run would judge its load."""
    chosen = []
    for work_ms, rtt_ms in CONSUMERS:
        prefetch, enough = answer(work_ms, rtt_ms), 1 + rtt_ms / work_ms
        call = f"prefetch_for({work_ms}, {rtt_ms})"
        if prefetch is None:
            raise WrongError(f"{call} returned nothing. Is a `return` missing?")
        if not isinstance(prefetch, Integral):
            raise WrongError(f"{call} gave {prefetch!r}, and basic_qos needs an int.")
        chosen.append(count := int(prefetch))
        if count < 1:
            raise WrongError(f"{call} gave {count}. The least is 1: 0 means no limit.")
        if count > 3 * enough:
            raise WrongError(
                f"{call} gave {count}, over three times what keeps that consumer busy. "
                "It would hoard the rest."
            )
        if (busy := count * work_ms / (work_ms + rtt_ms)) < 0.8:
            raise WrongError(
                f"{call} gave {count}. That is {count * work_ms} ms of work, and "
                f"each message is replaced {work_ms + rtt_ms} ms after it is begun. "
                f"The consumer can be busy {busy:.0%} of the time at best."
            )
    return (
        f"For {len(chosen)} consumers you chose from {min(chosen)} to {max(chosen)}. "
        "Each has enough in hand to be busy 80% of the time, and none hoards."
    )


def start_service(lab: Lab, answer: Answer) -> str:
    wanted, backlog = {"videos": 1, "emails": 50}, 80
    for queue in wanted:
        declare(lab, queue)
        send(lab, queue, orders(backlog))
    begun: set[str] = set()
    channels: list[Any] = []
    may_finish = threading.Event()

    def on_message(channel: Any, method: Any, properties: Any, body: bytes) -> None:
        """It never acks. An answer may ack once this returns, or leave that out."""
        begun.add(method.routing_key)
        may_finish.wait(60)
        channels.append(channel)

    def held() -> dict[str, int]:
        """Refuses at once what no more waiting can mend."""
        counts = {queue: lab.counts(queue) for queue in wanted}
        for queue, seen in counts.items():
            if seen.total < backlog:
                raise WrongError(
                    f"Messages left {queue!r} for good before on_message had finished "
                    "with any. A crash would lose them."
                )
            if seen.unacked > wanted[queue]:
                raise WrongError(
                    f"The service holds more than {wanted[queue]} from {queue!r}: "
                    f"it has {seen.unacked} of the {backlog}."
                )
        return {queue: seen.unacked for queue, seen in counts.items()}

    with lab.connect() as connection:
        try:
            answer(connection, on_message)
            with contextlib.suppress(WaitTimeoutError):
                lab.wait_until(lambda: begun, PATIENCE)
            what = f"Of {backlog} in each queue, the service holds:"
            eventually(lab, what, held, wanted)
            connection.channel()  # A round trip, which any early ack is ahead of.
            eventually(lab, what, held, wanted)
        finally:
            may_finish.set()
        what = "The queues whose messages reached on_message:"
        eventually(lab, what, lambda: sorted(begun), sorted(wanted))
        # A bad ack closes its channel. A round trip behind the acks brings that out.
        lab.wait_until(lambda: len(channels) >= sum(wanted.values()))
        for channel in set(channels):
            channel.queue_declare("emails", passive=True)
    return "While on_message was at work, the service held 1 video and 50 emails."
