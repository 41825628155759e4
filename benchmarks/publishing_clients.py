"""Each client's usual fast way to publish with confirms. Each function returns its seconds."""

import asyncio
import functools
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import aio_pika
import amqp
import pika
from amqpstorm.uri_connection import UriConnection

from benchmarks.bare_loop import run_select_connection
from benchmarks.ceiling import bare_socket
from labsupport.broker.address import Address
from labsupport.broker.handshake import brief_channel
from labsupport.measuring.strategies import QUEUE
from labsupport.messaging import ConfirmedPublisher

PERSISTENT = pika.BasicProperties(delivery_mode=2)


def confirmed_publisher(address: Address, body: bytes, count: int, window: int) -> float:
    with ConfirmedPublisher(address.url, window=window) as publisher:
        start = time.perf_counter()
        for _ in range(count):
            publisher.publish("", QUEUE, body, PERSISTENT)
        assert publisher.flush().confirmed == count
        return time.perf_counter() - start


def select_connection(address: Address, body: bytes, count: int, window: int) -> float:
    """Tracks no outcomes: it only keeps the window full, by the highest number confirmed."""
    sent, start, seconds = 0, 0.0, 0.0

    def on_channel(channel: Any) -> None:
        def top_up(confirmed: int) -> None:
            nonlocal sent, seconds
            while sent < min(count, confirmed + window):
                channel.basic_publish("", QUEUE, body, PERSISTENT)
                sent += 1
            if confirmed == count:
                seconds = time.perf_counter() - start
                channel.connection.close()

        def begin(_frame: Any) -> None:
            nonlocal start
            start = time.perf_counter()
            top_up(0)

        channel.confirm_delivery(lambda answer: top_up(answer.method.delivery_tag), begin)

    run_select_connection(address.url, on_channel)
    return seconds


def threaded_connection(address: Address, body: bytes, count: int, window: int) -> float:
    """Lesson 08's asynchronous strategy, less its bookkeeping."""
    confirmed, changed = 0, threading.Condition()

    def on_ack(frame: Any) -> None:
        nonlocal confirmed
        with changed:
            confirmed = max(confirmed, frame.method.delivery_tag)
            changed.notify()

    def wait_for(number: int) -> None:
        with changed:
            assert changed.wait_for(lambda: confirmed >= number, 30)

    with brief_channel(address) as channel:
        channel.confirm_delivery(on_ack)
        start = time.perf_counter()
        for sent in range(1, count + 1):
            wait_for(sent - window)
            channel.basic_publish("", QUEUE, body, PERSISTENT)
        wait_for(count)
        return time.perf_counter() - start


def blocking_connection(address: Address, body: bytes, count: int, _window: int) -> float:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        connection = pika.BlockingConnection(pika.URLParameters(address.url))
    with connection:
        channel = connection.channel()
        channel.confirm_delivery()
        start = time.perf_counter()
        for _ in range(count):
            channel.basic_publish("", QUEUE, body, PERSISTENT)
        return time.perf_counter() - start


def with_aio_pika(address: Address, body: bytes, count: int, window: int) -> float:
    """A sliding window of up to 500: that many tasks, each publishing one after another."""

    async def run() -> float:
        async with await aio_pika.connect(address.url) as connection:
            publish = (await connection.channel()).default_exchange.publish
            left, mode = iter(range(count)), aio_pika.DeliveryMode.PERSISTENT

            async def keep_publishing() -> None:
                for _ in left:
                    await publish(aio_pika.Message(body, delivery_mode=mode), QUEUE)

            start = time.perf_counter()
            await asyncio.gather(*(keep_publishing() for _ in range(min(window, 500))))
            return time.perf_counter() - start

    return asyncio.run(run())


def with_amqpstorm(address: Address, body: bytes, count: int, _window: int) -> float:
    """Its confirm mode waits for each message."""
    with UriConnection(address.url) as connection:
        channel = connection.channel()
        channel.confirm_deliveries()
        start = time.perf_counter()
        for _ in range(count):
            channel.basic.publish(body, QUEUE, properties={"delivery_mode": 2})
        return time.perf_counter() - start


def with_py_amqp(address: Address, body: bytes, count: int, window: int) -> float:
    confirmed = 0

    def on_ack(tag: int, _multiple: bool) -> None:
        nonlocal confirmed
        confirmed = max(confirmed, tag)

    login = (address.endpoint, address.user, address.password)
    with amqp.Connection(*login, virtual_host=address.vhost) as connection:
        channel = connection.channel()
        channel.confirm_select()
        channel.events["basic_ack"].add(on_ack)
        start = time.perf_counter()
        for sent in range(1, count + 1):
            channel.basic_publish(amqp.Message(body, delivery_mode=2), routing_key=QUEUE)
            while sent - confirmed >= window or confirmed < sent == count:
                connection.drain_events(timeout=30)
        return time.perf_counter() - start


CLIENTS: dict[str, Callable[[Address, bytes, int, int], float]] = {
    "ConfirmedPublisher": confirmed_publisher,
    "pika SelectConnection, bare": select_connection,
    "pika Connection, window": threaded_connection,
    "pika BlockingConnection": blocking_connection,
    "aio-pika": with_aio_pika,
    "AMQPStorm": with_amqpstorm,
    "py-amqp": with_py_amqp,
    "ceiling": bare_socket,
    "ceiling, with IDs": functools.partial(bare_socket, with_ids=True),
}
