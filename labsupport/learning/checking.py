"""What a check is written with. docs/writing-a-lesson.md is the reference."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pika

from labsupport import faults
from labsupport.errors import LabError
from labsupport.learning.watchdog import Watchdog
from labsupport.messaging import ConfirmedPublisher, Report
from labsupport.waiting import WaitTimeoutError
from labsupport.workers.in_worker import fail

if TYPE_CHECKING:  # Workers import this module, and start sooner without the lab.
    from labsupport.lab import Lab

PATIENCE = 5
Answer = Callable[..., Any]


class WrongError(Exception):
    """A check saw something other than what the exercise asks for."""


def expect(what: str, observed: object, expected: object) -> None:
    if observed != expected:
        raise WrongError(f"{what}\n  observed: {_brief(observed)}\n  expected: {_brief(expected)}")


@contextlib.contextmanager
def open_channel(lab: Lab, *queues: str, **options: Any) -> Iterator[Any]:
    """A channel on a connection of its own, with these durable queues declared."""
    with lab.connect(**options) as connection:
        channel = connection.channel()
        for queue in queues:
            channel.queue_declare(queue, durable=True)
        yield channel


def run_on_channel(lab: Lab, answer: Answer, *args: object) -> Any:
    with open_channel(lab) as channel:
        return answer(channel, *args)


def declare(lab: Lab, queue: str, arguments: dict[str, Any] | None = None) -> None:
    with open_channel(lab) as channel:
        channel.queue_declare(queue, durable=True, arguments=arguments)


def send(
    lab: Lab, queue: str, bodies: Iterable[str], exchange: str = "", **properties: Any
) -> Report:
    """With an exchange, `queue` is the routing key."""
    with ConfirmedPublisher(lab.url) as publisher:
        for body in [bodies] if isinstance(bodies, str) else bodies:
            publisher.publish(exchange, queue, body, pika.BasicProperties(**properties))
        report = publisher.flush()
    if report.unknown:
        raise WrongError(f"Publishing to the exchange {exchange!r}: {report.failures[0].reason}")
    return report


def orders(count: int) -> list[str]:
    return [f"order {number}" for number in range(1, count + 1)]


def expect_routing(lab: Lab, exchange: str, keys: list[str], wanted: dict[str, list[str]]) -> None:
    """Publish each key as its own body, and compare what each queue got."""
    for key in keys:
        send(lab, key, [key], exchange)
    for queue, expected in wanted.items():
        expect(f"The keys that reached {queue!r}:", lab.drain(queue), expected)


def eventually(lab: Lab, what: str, observe: Callable[[], object], expected: object) -> None:
    with contextlib.suppress(WaitTimeoutError):
        lab.wait_until(lambda: observe() == expected, PATIENCE)
        return
    expect(what, observe(), expected)


def _is_due_to_closing(fault: LabError) -> bool:
    return faults.is_due_to_closing(fault) and not faults.is_refusal(fault.__cause__)


def watch(
    answer: Answer,
    *,
    endless: bool = False,
    forgives: Callable[[LabError], bool] = _is_due_to_closing,
) -> None:
    """In a worker: end it, with the learner's line, if their code is stuck or a callback raises.

    With `endless`, the answer's own call may go on for ever, and only its callbacks must return.
    """
    watchdog = Watchdog(answer, endless=endless)
    watchdog.include(threading.current_thread())

    def keep_watch() -> None:
        while True:
            time.sleep(0.1)
            try:
                watchdog.look()
                faults.raise_first()
            except LabError as fault:
                if not forgives(fault):
                    fail(fault)

    threading.Thread(target=keep_watch, daemon=True).start()


def _brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 300 else f"{text[:300]}..."
