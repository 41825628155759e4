"""Each client's usual way to take JSON from a queue, call a handler, and ack afterwards."""

import asyncio
import json
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import aio_pika
import kombu
import pika
from faststream.rabbit import Channel, RabbitBroker, RabbitQueue

from benchmarks.backlog import QUEUES
from benchmarks.bare_loop import run_select_connection
from labsupport.messaging import Delivery, RetryingConsumer

PATIENCE = 120


@dataclass
class Job:
    """The handler that all clients share. Its clock runs from the first message to the last."""

    url: str
    count: int
    prefetch: int
    sleep: float
    handled: set[int] = field(default_factory=set)
    started: float = 0
    seconds: float = 0
    on_last: Callable[[], object] = lambda: None

    @property
    def acks_gathered(self) -> int:
        return max(1, self.prefetch // 4)

    def handle(self, data: dict[str, Any]) -> None:
        self.started = self.started or time.perf_counter()
        if self.sleep:
            time.sleep(self.sleep)
        self._count(data)

    async def handle_async(self, data: dict[str, Any]) -> None:
        """A sleep that blocked the loop would not be fair to an asyncio client."""
        self.started = self.started or time.perf_counter()
        if self.sleep:
            await asyncio.sleep(self.sleep)
        self._count(data)

    def _count(self, data: dict[str, Any]) -> None:
        self.handled.add(data["order"])
        if len(self.handled) == self.count:
            self.seconds = time.perf_counter() - self.started
            self.on_last()


def retrying_consumer(job: Job, fail_every: int = 0, *, at_once: bool = False) -> None:
    """`at_once` runs a handler for each message that it holds, as the asyncio clients do."""

    def handle(delivery: Delivery) -> None:
        if fail_every and delivery.attempt == 1 and delivery.data["order"] % fail_every == 1:
            raise TimeoutError("no answer from the bank")
        job.handle(delivery.data)

    consumer = RetryingConsumer(
        job.url, QUEUES, handle, prefetch=job.prefetch, concurrency=job.prefetch if at_once else 1
    )
    job.on_last = consumer.stop
    watchdog = threading.Timer(PATIENCE, consumer.stop)
    watchdog.start()
    consumer.run()
    watchdog.cancel()


def bare_pika(job: Job) -> None:
    """The handler runs on the I/O loop, and one ack covers a quarter of the prefetch."""
    gathered = job.acks_gathered

    def on_message(channel: Any, method: Any, _properties: Any, body: bytes) -> None:
        job.handle(json.loads(body))
        if method.delivery_tag % gathered == 0 or job.seconds:
            channel.basic_ack(method.delivery_tag, multiple=True)
            if job.seconds:
                channel.connection.close()

    def on_channel(channel: Any) -> None:
        channel.basic_qos(prefetch_count=job.prefetch)
        channel.basic_consume(QUEUES.name, on_message)

    run_select_connection(job.url, on_channel)


def bare_pika_with_retries(job: Job) -> None:
    """What the broker allows when one in five fails: the bare loop, with confirmed copies."""
    originals: deque[int] = deque()  # Those whose copies are unconfirmed, oldest first.
    copy = pika.BasicProperties(delivery_mode=2, headers={"attempt": 2})
    channels: list[Any] = []
    confirmed = 0

    def on_message(channel: Any, method: Any, properties: Any, body: bytes) -> None:
        data = json.loads(body)
        if data["order"] % 5 == 1 and not properties.headers:
            originals.append(method.delivery_tag)
            channel.basic_publish("", QUEUES.waiting(QUEUES.delays[0]), body, copy)
            return
        job.handle(data)
        channel.basic_ack(method.delivery_tag)
        if job.seconds:
            channel.connection.ioloop.call_later(0.1, channel.connection.close)

    def on_confirm(frame: Any) -> None:
        nonlocal confirmed
        while confirmed < frame.method.delivery_tag:
            confirmed += 1
            channels[0].basic_ack(originals.popleft())

    def on_channel(channel: Any) -> None:
        channels.append(channel)
        channel.confirm_delivery(on_confirm)
        channel.basic_qos(prefetch_count=job.prefetch)
        channel.basic_consume(QUEUES.name, on_message)

    run_select_connection(job.url, on_channel)


def with_kombu(job: Job, *, gather: bool = False) -> None:
    """With json.loads, which is faster than kombu's own decoding."""
    gathered = job.acks_gathered

    def on_message(message: Any) -> None:
        job.handle(json.loads(message.body))
        if not gather:
            message.ack()
        elif message.delivery_tag % gathered == 0 or job.seconds:
            message.ack(multiple=True)

    queue = kombu.Queue(QUEUES.name, no_declare=True)
    with (
        kombu.Connection(job.url) as connection,
        kombu.Consumer(connection, [queue], on_message=on_message, prefetch_count=job.prefetch),
    ):
        while not job.seconds:
            connection.drain_events(timeout=PATIENCE)


def with_aio_pika(job: Job) -> None:
    async def on_message(message: Any) -> None:
        async with message.process():
            await job.handle_async(json.loads(message.body))

    async def run() -> None:
        async with await aio_pika.connect(job.url) as connection:
            channel = await connection.channel()
            await channel.set_qos(prefetch_count=job.prefetch)
            await (await channel.get_queue(QUEUES.name)).consume(on_message)
            await _until_done(job)

    asyncio.run(run())


def with_faststream(job: Job) -> None:
    """With its line of log for each message turned off."""
    broker = RabbitBroker(job.url, logger=None, default_channel=Channel(job.prefetch))

    async def on_message(data: dict[str, Any]) -> None:
        await job.handle_async(data)

    async def run() -> None:
        broker.subscriber(RabbitQueue(QUEUES.name, declare=False))(on_message)
        async with broker:
            await broker.start()
            await _until_done(job)

    asyncio.run(run())


async def _until_done(job: Job) -> None:
    done = asyncio.Event()
    job.on_last = done.set
    await asyncio.wait_for(done.wait(), PATIENCE)
    await asyncio.sleep(0.1)  # For the last acks, after the clock has stopped.


CLIENTS: dict[str, Callable[[Job], None]] = {
    "RetryingConsumer": retrying_consumer,
    "RetryingConsumer, 1 in 5 fails once": partial(retrying_consumer, fail_every=5),
    "RetryingConsumer, all at once": partial(retrying_consumer, at_once=True),
    "pika SelectConnection, bare": bare_pika,
    "pika SelectConnection, 1 in 5 fails once": bare_pika_with_retries,
    "kombu": with_kombu,
    "kombu, gathered acks": partial(with_kombu, gather=True),
    "aio-pika": with_aio_pika,
    "FastStream": with_faststream,
}
