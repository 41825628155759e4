"""A seat's verdicts and choices, kept for the instructor as one message in the seat's own vhost.

No other seat can open that vhost, so none can read this report, or write it.
"""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Self

from labsupport.broker.discovery import external_login
from labsupport.broker.management import Management
from labsupport.errors import LabError
from labsupport.learning.progress import UNRECORDED
from labsupport.sandbox.base import OWN_PREFIX
from labsupport.sandbox.seat import is_seat, lessons_in_seats

QUEUE = f"{OWN_PREFIX}report"
MAX_BYTES = 100_000
PATIENCE = 2


@dataclass
class SeatReport:
    """Exercises and questions are named LESSON/NAME."""

    lesson: str = ""
    """Of the latest verdict or prediction. Some lessons run on nodes of the learner's own."""
    lesson_in_seat: str = ""
    """The one that held the seat at that time. If another does now, it was opened since."""
    solved: list[str] = field(default_factory=list)
    failing: dict[str, tuple[int, int]] = field(default_factory=dict)
    """When each was first refused, and how often. The one that was tried last comes last."""
    said: dict[str, str] = field(default_factory=dict)

    @classmethod
    def fetch(cls, api: Management, vhost: str) -> Self:
        """A learner can put anything in that queue. What is not a report counts as none."""
        peek = {
            "count": 1,
            "ackmode": "ack_requeue_true",
            "encoding": "auto",
            "truncate": MAX_BYTES,
        }
        with contextlib.suppress(
            ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError
        ):
            sent = json.loads(api.post("queues", vhost, QUEUE, "get", body=peek)[0]["payload"])
            return cls(
                str(sent["lesson"]),
                str(sent["lesson_in_seat"]),
                [str(name) for name in sent["solved"]],
                {name: (int(since), int(n)) for name, (since, n) in sent["failing"].items()},
                {name: str(said) for name, said in sent["said"].items()},
            )
        return cls()

    def store(self, api: Management, vhost: str) -> None:
        """The queue holds one message, so this pushes out the report before it."""
        api.put("queues", vhost, QUEUE, body={"durable": True, "arguments": {"x-max-length": 1}})
        message = {"payload": json.dumps(asdict(self)), "payload_encoding": "string"}
        address = {"routing_key": QUEUE, "properties": {"delivery_mode": 2}}
        api.post("exchanges", vhost, "amq.default", "publish", body=message | address)


def report_verdict(lesson: str, name: str, *, solved: bool) -> None:
    with _own_report(lesson) as report:
        if (exercise := f"{lesson}/{name}") in report.solved:
            return
        since, tries = report.failing.pop(exercise, (int(time.time()), 0))
        if solved:
            report.solved.append(exercise)
        else:
            report.failing[exercise] = (since, tries + 1)


def report_prediction(lesson: str, name: str, said: str | float) -> None:
    with _own_report(lesson) as report:
        report.said.setdefault(f"{lesson}/{name}", str(said))


@contextlib.contextmanager
def _own_report(lesson: str) -> Iterator[SeatReport]:
    """Outside a seat, or if the broker does not answer in time, the changes go nowhere."""
    report, place = SeatReport(), None
    with contextlib.suppress(LabError):
        if not os.environ.get(UNRECORDED) and (login := external_login()):
            address, url = login
            api = Management(url, address.user, address.password, patience=PATIENCE)
            if is_seat(api, address.vhost):
                report, place = SeatReport.fetch(api, address.vhost), (api, address.vhost)
                report.lesson_in_seat = lessons_in_seats(api).get(address.vhost, "")
    report.lesson = lesson
    yield report
    if place:
        with contextlib.suppress(LabError):
            report.store(*place)
