"""One attempt at a message: read it, call the handler, and decide where a failure goes."""

import inspect
import logging
from collections.abc import Callable
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from .connection import UnreadableProperties
from .copies import ATTEMPT, PARKED_BECAUSE, Origin, copy_for, origin_of, usable_id
from .delivery import Delivery, PermanentError, Reader, describe
from .logs import LOGGER, Throttle
from .outgoing import Outgoing, copy_of_headers
from .retries import RetryQueues


class Attempts:
    """For one thread."""

    def __init__(
        self, queues: RetryQueues, reader: Reader, handler: Callable[[Delivery], object]
    ) -> None:
        self.counts = {"handled": 0, "retried": 0, "parked": 0}
        self._queues, self._reader, self._handler = queues, reader, handler
        self._throttle = Throttle()

    def make(self, method: Any, properties: Any, body: bytes) -> Outgoing | None:
        """None on success, or else the copy that must take the message's place."""
        exchange, key, arrived_with = method.exchange, method.routing_key, properties.headers
        # Kept apart from what the handler gets, so that its changes do not reach the copy.
        fields, attempt = vars(properties).copy(), 1
        headers: dict[Any, Any] = {}
        if arrived_with:
            attempt = arrived_with.get(ATTEMPT, 1)
            origin = origin_of(exchange, key, properties.message_id, arrived_with)
            exchange, key = origin.exchange, origin.routing_key
            properties.message_id = origin.message_id
            headers = properties.headers = copy_of_headers(origin.headers)
        message_id = usable_id(properties.message_id)
        delivery = Delivery(
            message_id, None, attempt, method.redelivered, body, headers, exchange, key, properties
        )
        try:
            if arrived_with:
                _check_attempt(attempt)
            elif type(properties) is UnreadableProperties:
                raise PermanentError(f"{properties.REASON}, so only its body is here")
            self._reader.complete(delivery)
            if (result := self._handler(delivery)) is not None:
                _check_result(result)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # Such as asyncio.CancelledError.
            queue, notes = self._next_stop(delivery, attempt, error)
            origin = origin if arrived_with else Origin(exchange, key, fields["message_id"], {})
            return copy_for(queue, body, fields, origin, notes)
        self.counts["handled"] += 1
        return None

    def _next_stop(
        self, delivery: Delivery, attempt: int, error: BaseException
    ) -> tuple[str, dict[str, Any]]:
        """The queue for the copy, and the headers to add to it."""
        queues = self._queues
        level = self._throttle.level((type(error), _raised_at(error)))
        if isinstance(error, PermanentError):
            reason, traceback = describe(error, str), error.__cause__
        elif attempt > len(queues.delays):
            reason, traceback = f"gave up after {attempt} attempts: {describe(error)}", error
        else:
            delay = queues.delays[attempt - 1]
            self.counts["retried"] += 1
            text = "Attempt %d at %r from %s failed. The next is in %g s."
            LOGGER.log(level, text, attempt, delivery.id, queues.name, delay, exc_info=error)
            return queues.waiting(delay), {ATTEMPT: attempt + 1}
        self.counts["parked"] += 1
        traceback = traceback if level == logging.WARNING else None
        LOGGER.warning(
            "Parking %r in %s: %r", delivery.id, queues.parked, reason, exc_info=traceback
        )
        return queues.parked, {PARKED_BECAUSE: reason}


def _check_attempt(attempt: object) -> None:
    if isinstance(attempt, bool) or not isinstance(attempt, int) or attempt < 1:
        raise PermanentError(f"garbled attempt header: {attempt!r:.100}")


def _check_result(result: object) -> None:
    """A decorator or a lambda can hide `async def` or `yield` until the call."""
    if inspect.isawaitable(result) or isinstance(result, GeneratorType | AsyncGeneratorType):
        raise PermanentError(f"the handler returned a {type(result).__name__}, and so did no work")


def _raised_at(error: BaseException) -> object:
    step = error.__traceback__
    while step and step.tb_next:
        step = step.tb_next
    return step and (step.tb_frame.f_code, step.tb_lasti)
