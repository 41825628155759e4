"""The failures that pika only logs, collected so that the lab can raise them where they are seen.

Logging belongs to the process, so there is one inbox for all of its labs.
"""

import contextlib
import logging
import re
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pika import exceptions

from labsupport.errors import LabError
from labsupport.waiting import poll

PIKA_LOGS = ("pika.channel", "pika.adapters.thread_safe_connection")
MESSAGING_LOG = "labsupport.messaging"
CONNECTION_FORCED = 320
MAX_KEPT = 100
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
    "invalid arg": "Check that argument's value. A number is not written in quotes.",
    "prefetch_size": "Name the argument: basic_qos(prefetch_count=...).",
    "exchange type": "The types are direct, fanout, topic and headers.",
    "refused for user": "This login lacks that right. Check its three permission patterns.",
    "ACCESS_REFUSED": "The default exchange and names that start with amq. are the broker's own.",
}


class CallbackError(LabError):
    """A callback raised on one of pika's threads. Its exception is the `__cause__`."""


class DroppedError(LabError):
    """pika dropped a message that was published on a closed channel."""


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
        fix = next(fixes, f"Mend the cause, and open a new {what}.")
        super().__init__(f"{self.summary}\n{fix}")

    def __reduce__(self) -> tuple[Any, ...]:
        return ClosedError, (self.what, self.reply_code, self.reply_text)


Matcher = Callable[[LabError], bool]


@dataclass(eq=False)
class Expected:
    """A failure that a lesson intends. After its `with` block, it says what happened."""

    matches: Matcher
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


@dataclass
class _Inbox:
    faults: list[LabError] = field(default_factory=list)
    from_earlier_cells: list[LabError] = field(default_factory=list)
    expected: list[Expected] = field(default_factory=list)
    handler_errors: dict[str, None] = field(default_factory=dict)
    with_closed_channels: weakref.WeakSet[Any] = field(default_factory=weakref.WeakSet)
    """The connections on which the broker has closed one."""


_inbox = _Inbox()
_io_thread = threading.local()
# A lesson cuts links and parks messages on purpose, so of messaging's log it shows only the errors.
_errors_only = logging.StreamHandler()
_errors_only.setLevel(logging.ERROR)


def listen() -> None:
    """Hear those logs' warnings, whatever the program has done to logging since the last call."""
    if logging.root.manager.disable >= logging.WARNING:
        raise LabError(
            "logging.disable() hides pika's failures from the lab. Call logging.disable(0), "
            "and quieten pika with logging.getLogger('pika').setLevel('CRITICAL')."
        )
    for logger in map(logging.getLogger, (*PIKA_LOGS, MESSAGING_LOG)):
        logger.disabled = False
        logger.addFilter(_overhear)
        if logger.name in PIKA_LOGS:
            logger.setLevel(min(logging.WARNING, _level_chosen_for_pika()))
    logging.getLogger(MESSAGING_LOG).addHandler(_errors_only)


def report(fault: LabError, *, only_if_expected: bool = False) -> None:
    for expected in reversed(_inbox.expected):
        if expected.matches(fault):
            expected.fault = expected.fault or fault
            return
    if not only_if_expected and len(_inbox.faults) < MAX_KEPT:
        _inbox.faults.append(fault)


def report_lost_connection(_connection: object, reason: BaseException) -> None:
    """For pika.Connection's `on_close_callback`."""
    if not isinstance(reason, exceptions.ConnectionClosedByClient):
        _io_thread.has_told_its_loss = True
        report(closed_by(reason))


def raise_first() -> None:
    """Raise the first failure since the last call. Later ones are mostly its consequences."""
    if _inbox.faults:
        faults, _inbox.faults = _inbox.faults, []
        raise faults[0]


def begin_cell() -> None:
    _inbox.from_earlier_cells = list(_inbox.faults)


def raise_unless_outdated() -> None:
    """Neither an earlier cell's failure nor a lost connection stops a fresh start."""
    _inbox.handler_errors.clear()
    _inbox.faults = [each for each in _inbox.faults if not is_loss(each)]
    if old := [each for each in _inbox.faults if each in _inbox.from_earlier_cells]:
        print(f"This went wrong after an earlier cell had ended: {old[0]}", file=sys.stderr)
        _inbox.faults = [each for each in _inbox.faults if each not in old]
    raise_first()


def forget_all() -> None:
    _inbox.faults = []


def handler_errors() -> list[str]:
    """What a RetryingConsumer's handler has raised. Those are retried, and so are no faults."""
    return list(_inbox.handler_errors)


def closed_by(reason: BaseException) -> ClosedError:
    what = "channel" if isinstance(reason, exceptions.AMQPChannelError) else "connection"
    if is_refusal(reason):
        return ClosedError(what, *reason.args[:2])
    return ClosedError(what)


def is_refusal(error: BaseException | None) -> bool:
    return isinstance(error, exceptions.ChannelClosedByBroker | exceptions.ConnectionClosedByBroker)


def is_loss(fault: LabError) -> bool:
    return isinstance(fault, ClosedError) and fault.reply_code in (None, CONNECTION_FORCED)


def is_due_to_closing(fault: LabError) -> bool:
    return isinstance(fault, DroppedError) or isinstance(fault.__cause__, exceptions.AMQPError)


def closed_with(*reply_codes: int, clue: str = "") -> Matcher:
    return lambda fault: (
        isinstance(fault, ClosedError)
        and fault.reply_code in reply_codes
        and clue in fault.reply_text
    )


@contextlib.contextmanager
def ignoring(matches: Matcher) -> Iterator[Expected]:
    expected = Expected(matches)
    _inbox.expected.append(expected)
    try:
        yield expected
    finally:
        _inbox.expected.remove(expected)


@contextlib.contextmanager
def expecting(what: str, matches: Matcher) -> Iterator[Expected]:
    """Hold back a matching failure, and insist that one happens."""

    def happened() -> bool:
        raise_first()
        return expected.fault is not None

    with ignoring(matches) as expected:
        try:
            yield expected
        except exceptions.AMQPError as error:
            fault = closed_by(error)
            if not (expected.fault or matches(fault)):
                raise
            # pika wakes the caller first and reports a moment later. Keep that report in here.
            with contextlib.suppress(TimeoutError):
                poll(lambda: expected.fault, 0.2, str)
            expected.fault = expected.fault or fault
        poll(happened, 5, lambda: f"This cell expects {what}, and that did not happen.")
        for connection in list(_inbox.with_closed_channels):
            _catch_up(connection)


def _catch_up(connection: Any) -> None:
    """Its thread may still be dropping what was published in the block."""
    done = threading.Event()
    if connection.is_open:
        connection.ioloop.add_callback_threadsafe(done.set)
    with contextlib.suppress(TimeoutError):  # A full queue of deliveries can hold that thread up.
        poll(lambda: done.is_set() or not connection.is_open, 5, str)


def _level_chosen_for_pika() -> int:
    return logging.getLogger("pika").getEffectiveLevel()


def _overhear(record: logging.LogRecord) -> bool:
    """A logging filter. It passes on only what the program would have logged without the lab."""
    error = record.exc_info and record.exc_info[1]
    if record.name == MESSAGING_LOG:
        from labsupport.messaging.delivery import describe  # Most workers do without it.

        if error and error.__traceback__ and len(_inbox.handler_errors) < MAX_KEPT:
            line = traceback.extract_tb(error.__traceback__)[-1].line
            _inbox.handler_errors[describe(error) + (f", at: {line}" if line else "")] = None
        return True
    # Only pika.Connection keeps failures to itself. The other adapters raise their own.
    if str(record.threadName).startswith("pika-"):
        _report_logged(str(record.msg), record.args, error or None)
    return record.levelno >= _level_chosen_for_pika()


def _report_logged(text: str, arguments: Any, error: BaseException | None) -> None:
    if text.startswith("Received remote Channel.Close"):
        reply_code, reply_text, channel = arguments
        _inbox.with_closed_channels.add(channel.connection)
        # A call that waits for its answer raises this itself, and its caller may deal with it.
        is_awaited = channel._blocking not in (None, "Basic.Cancel", "Channel.Close")
        is_raised = is_awaited or channel._on_getok_callback is not None
        report(ClosedError("channel", reply_code, reply_text), only_if_expected=is_raised)
    elif text.startswith("Unhandled exception in") and error:
        fix = f"\n{closed_by(error)}" if is_refusal(error) else ""
        fault = CallbackError(f"A {arguments[0]} raised {error!r}. pika only logs that.{fix}")
        fault.__cause__ = error
        report(fault)
    elif re.match("basic_(ack|nack|reject) ", text) and not isinstance(error, exceptions.AMQPError):
        call = text.split()[0]
        report(LabError(f"pika could not send a {call}: {error}. Pass it method.delivery_tag."))
    elif text.startswith("basic_publish failed") and not _is_cause_known():
        report(DroppedError("A message was published on a closed channel, and pika dropped it."))


def _is_cause_known() -> bool:
    return hasattr(_io_thread, "has_told_its_loss") or any(e.fault for e in _inbox.expected)
