"""A consumer that retries with backoff, and parks what it cannot handle."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Self

from .attempts import Attempts
from .delivery import Decode, Delivery, IdOf, Reader, json_object
from .retries import RetryQueues
from .settings import check_function, check_range
from .subscription import Subscription
from .urls import read_urls

MAX_PREFETCH = 65_535
MAX_CONCURRENCY = 1000


class RetryingConsumer:
    """Calls `handler` for each message, at least once, so make the handler idempotent.

    If it returns, the message is acked. If it raises, a copy waits out the next delay in `queues`,
    or is parked after the last. The original is acked only once that copy is confirmed, and the
    other messages go on meanwhile. Call `run` on a thread of yours, or use `with` to run it on one
    of its own. The connection has another thread, so a slow handler cannot stop its heartbeats.

    required: fields that the decoded body must have.
    prefetch: how many messages it holds unacked. By default 20, or twice `concurrency`.
    concurrency: how many handlers run at once. The first runs on the thread of `run`.
    decode: turns the body into `delivery.data`. If it raises, the message is parked.
    id_of: gives the ID of a delivery, in place of its `message_id` property.
    """

    _subscription_type = Subscription

    def __init__(
        self,
        urls: str | Sequence[str],
        queues: RetryQueues,
        handler: Callable[[Delivery], object],
        *,
        required: Sequence[str] = (),
        prefetch: int | None = None,
        concurrency: int = 1,
        decode: Decode = json_object,
        id_of: IdOf | None = None,
    ) -> None:
        check_range("concurrency", concurrency, 1, MAX_CONCURRENCY)
        prefetch = max(20, 2 * concurrency) if prefetch is None else prefetch
        check_range("prefetch", prefetch, concurrency, MAX_PREFETCH)
        if not isinstance(queues, RetryQueues):
            raise TypeError(f"queues must be a RetryQueues, as in RetryQueues({queues!r}).")
        for name, function in ("handler", handler), ("decode", decode), ("id_of", id_of or id):
            check_function(name, function)
        reader = Reader(decode, id_of, [required] if isinstance(required, str) else list(required))
        self._nodes, self._queues, self._prefetch = read_urls(urls), queues, prefetch
        # Each thread counts for itself, so that none needs a lock.
        self._attempts = [Attempts(queues, reader, handler) for _ in range(concurrency)]
        self._subscription: Subscription | None = None
        self._is_stopped = self._has_begun = False
        self._error: BaseException | None = None

    @property
    def connected(self) -> bool:
        """Whether it is running, and subscribed to its queue."""
        return bool(self._subscription and self._subscription.line.channel)

    @property
    def counters(self) -> dict[str, int]:
        """Totals of each way that an attempt can end, and what is held at this moment."""
        totals = Counter({"handled": 0, "retried": 0, "parked": 0})
        for attempts in self._attempts:
            totals.update(attempts.counts)
        live = self._subscription
        return {
            **totals,
            "unacked": len(live.unacked) if live else 0,
            "unconfirmed_copies": len(live.copier.pending()) if live else 0,
            "reconnects": live.line.reconnects if live else 0,
        }

    def run(self) -> None:
        """Consume until `stop`. Reconnects for ever, but raises if it cannot even begin.

        It also stops and raises if a copy's queue has been deleted, or a handler raises SystemExit
        or KeyboardInterrupt. That message goes back to the broker.
        """
        if self._subscription and not self._subscription.io.has_ended:
            raise RuntimeError("This consumer is running already. Use `concurrency` for more.")
        subscription = self._subscription_type(self._nodes, self._queues, self._prefetch)
        self._subscription, helpers = subscription, []
        try:
            if not self._is_stopped:
                subscription.require_first()
                self._has_begun = True
                for attempts in self._attempts[1:]:
                    job = (subscription, attempts)
                    helper = threading.Thread(target=_work, args=job, name="handler", daemon=True)
                    helper.start()
                    helpers.append(helper)
                _work(subscription, self._attempts[0])
        finally:
            subscription.halt()
            try:
                for helper in helpers:
                    helper.join()
            finally:
                subscription.close()
        if subscription.error:
            raise subscription.error

    def stop(self) -> None:
        """Finish the messages in hand, and give back the rest. Safe in a signal handler."""
        self._is_stopped = True
        if self._subscription:
            self._subscription.halt()

    def __enter__(self) -> Self:
        def run() -> None:
            try:
                self.run()
            except BaseException as error:
                self._error = error

        self._is_stopped, self._has_begun, self._error = False, False, None
        self._thread = threading.Thread(target=run, name="retrying-consumer", daemon=True)
        self._thread.start()
        try:
            while self._thread.is_alive() and not self._has_begun:
                self._thread.join(0.005)
        except KeyboardInterrupt:
            self.stop()
            raise
        if self._error and not self._has_begun:
            raise self._error
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._thread.join()
        if self._error:
            raise self._error


def _work(subscription: Subscription, attempts: Attempts) -> None:
    take, attempt, finish = subscription.inbox.get, attempts.make, subscription.finish
    try:
        while (message := take()) and not subscription.is_halted:
            channel, method, properties, body = message
            finish(channel, method.delivery_tag, attempt(method, properties, body))
    except BaseException as error:
        subscription.fail(error)
    subscription.halt()  # Passes the call on to the next thread.
