"""Collect the failures that pika only logs, so that the lab can raise them where they are seen."""

import contextlib
import logging
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from pika import exceptions

from labsupport.errors import LabError
from labsupport.messaging.retries import OLD_PARKING_LOT
from labsupport.waiting import poll

LIKELY_FIXES = {
    "no exchange": "Declare the exchange first, or check its name.",
    "no queue": "Declare the queue first (run the cells above), or check its name.",
    "inequivalent arg": "It exists with other settings. Match them, or run lab.reset().",
    "unknown delivery tag": "Settle each delivery once, on its own channel, and not with auto_ack.",
    "RESOURCE_LOCKED": "An exclusive queue belongs to the connection that declared it.",
    "queue limit": "You have reached the cap on queues. Delete some, or run lab.reset().",
    "channels opened for user": "You have reached the cap on channels. Run lab.reset().",
    "transient_nonexcl_queues": "Declare the queue with durable=True or exclusive=True.",
    "larger than": "Send a smaller message: the broker limits their size.",
    "timed out": "A consumer held a message for too long without acknowledging it.",
    "ACCESS_REFUSED": "The default exchange and names that start with amq. are the broker's own.",
}


class CallbackError(LabError):
    """A callback raised on one of pika's threads. Its exception is the `__cause__`."""


class ClosedError(LabError):
    """The broker closed a channel or a connection, or the connection was lost."""

    def __init__(self, what: str, reply_code: int | None = None, reply_text: str = "") -> None:
        # The vhost's name differs from one machine to the next, and tells the learner nothing.
        reply_text = re.sub(r" in vhost '[^']*'", "", reply_text)
        self.what, self.reply_code, self.reply_text = what, reply_code, reply_text
        self.summary = f"The {what} was lost."
        if reply_code:
            self.summary = f"The broker closed the {what}: {reply_code} {reply_text}"
        fixes = (fix for clue, fix in LIKELY_FIXES.items() if clue in reply_text)
        super().__init__(f"{self.summary}\n{next(fixes, f'Open a new {what} to go on.')}")

    def __reduce__(self) -> tuple[Any, ...]:
        return ClosedError, (self.what, self.reply_code, self.reply_text)


@dataclass(eq=False)
class Expected:
    """A failure that a lesson intends. After its `with` block, it says what happened."""

    matches: Callable[[LabError], bool]
    fault: Any = None

    @property
    def reply_code(self) -> int | None:
        return self.fault.reply_code if self.fault else None

    @property
    def reply_text(self) -> str:
        return self.fault.reply_text if self.fault else ""

    def __repr__(self) -> str:
        if isinstance(self.fault, ClosedError):
            return self.fault.summary
        return repr(self.fault.__cause__) if self.fault else "Nothing has failed yet."


_faults: deque[LabError] = deque(maxlen=100)
_expected: list[Expected] = []


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Only pika.Connection keeps failures to itself. The other adapters report their own.
        if not str(record.threadName).startswith("pika-"):
            return
        arguments: Any = record.args
        if str(record.msg).startswith("Received remote Channel.Close"):
            if not OLD_PARKING_LOT.search(arguments[1]):  # RetryQueues.declare deals with that.
                report(ClosedError("channel", *arguments[:2]))
        elif str(record.msg).startswith("Unhandled exception in") and record.exc_info:
            error = record.exc_info[1]
            fault = CallbackError(f"A {arguments[0]} raised {error!r}. pika only logs that.")
            fault.__cause__ = error
            report(fault)
        elif str(record.msg).startswith("basic_publish failed"):
            is_intended = any(expected.fault for expected in _expected)
            if not is_intended:
                report(
                    LabError("A message was published on a closed channel, and pika dropped it.")
                )


_collector = _Collector(logging.WARNING)
# A lesson cuts links and parks messages on purpose, so of messaging's log it shows only the errors.
_errors_only = logging.StreamHandler()
_errors_only.setLevel(logging.ERROR)


def listen() -> None:
    logging.getLogger("pika").addHandler(_collector)
    logging.getLogger("labsupport.messaging").addHandler(_errors_only)


def report(fault: LabError) -> None:
    for expected in reversed(_expected):
        if expected.matches(fault):
            expected.fault = expected.fault or fault
            return
    if len(_faults) != _faults.maxlen:
        _faults.append(fault)


def report_lost_connection(_connection: object, reason: BaseException) -> None:
    """For pika.Connection's `on_close_callback`."""
    if not isinstance(reason, exceptions.ConnectionClosedByClient):
        report(_closed_by(reason))


def raise_faults() -> None:
    """Raise the first failure since the last call. Later ones are mostly its consequences."""
    if _faults:
        first = _faults[0]
        _faults.clear()
        raise first


def forget_faults() -> None:
    _faults.clear()


@contextlib.contextmanager
def ignoring(clue: str, reply_codes: tuple[int, ...]) -> Iterator[None]:
    """For the lab's own probes, which the broker may answer by closing their channel."""
    with _holding(
        lambda fault: (
            isinstance(fault, ClosedError)
            and fault.reply_code in reply_codes
            and clue in fault.reply_text
        )
    ):
        yield


@contextlib.contextmanager
def expecting(what: str, matches: Callable[[LabError], bool]) -> Iterator[Expected]:
    """Hold back a matching failure, and insist that one happens."""

    def happened() -> bool:
        raise_faults()
        return expected.fault is not None

    with _holding(matches) as expected:
        try:
            yield expected
        except exceptions.AMQPError as error:
            fault = _closed_by(error)
            if not (expected.fault or matches(fault)):
                raise
            # pika wakes the caller first and reports a moment later. Keep that report in here.
            with contextlib.suppress(TimeoutError):
                poll(lambda: expected.fault, 0.2, str)
            expected.fault = expected.fault or fault
        poll(happened, 5, lambda: f"This cell expects {what}, and that did not happen.")
        time.sleep(0.02)  # pika's thread may still be dropping what was published in the block.


@contextlib.contextmanager
def _holding(matches: Callable[[LabError], bool]) -> Iterator[Expected]:
    expected = Expected(matches)
    _expected.append(expected)
    try:
        yield expected
    finally:
        _expected.remove(expected)


def _closed_by(reason: BaseException) -> ClosedError:
    what = "channel" if isinstance(reason, exceptions.AMQPChannelError) else "connection"
    if isinstance(reason, exceptions.ChannelClosedByBroker | exceptions.ConnectionClosedByBroker):
        return ClosedError(what, reason.reply_code, reason.reply_text)
    return ClosedError(what)
