"""Spoilers: the clinic's healthy shop, and the one part that is wrong in each case."""

import functools
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pika


def _wire(channel: Any, key: str = "order.placed") -> None:
    channel.exchange_declare("shop", "direct", durable=True)
    channel.queue_declare("failed", durable=True)
    dead_letters = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed"}
    channel.queue_declare("orders", durable=True, arguments=dead_letters)
    channel.queue_bind("orders", "shop", key)


def _send(channel: Any, order: dict[str, Any], mode: int = 2, new_id: bool = False) -> None:
    message_id = uuid.uuid4().hex[:8] if new_id else f"order-{order['number']}"
    properties = pika.BasicProperties(message_id=message_id, delivery_mode=mode)
    channel.basic_publish("shop", "order.placed", json.dumps(order), properties)


def _consume(
    channel: Any,
    charge: Callable[[str, bytes], bool],
    auto_ack: bool = False,
    ack_free_orders: bool = True,
    requeue: bool = False,
) -> None:
    def on_order(channel: Any, method: Any, properties: Any, body: bytes) -> None:
        try:
            charged = charge(properties.message_id, body)
        except ValueError:
            channel.basic_reject(method.delivery_tag, requeue=requeue)
        else:
            if not auto_ack and (charged or ack_free_orders):
                channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("orders", on_order, auto_ack=auto_ack)


@dataclass(frozen=True)
class Case:
    """A shop's three parts, and what its day brings."""

    wire: Callable[..., object] = _wire
    send: Callable[..., object] = _send
    consume: Callable[..., object] = _consume
    day: str = "quiet"


CASES = (
    Case(),
    Case(wire=functools.partial(_wire, key="orders.placed")),
    Case(consume=functools.partial(_consume, auto_ack=True), day="deploy"),
    Case(consume=functools.partial(_consume, ack_free_orders=False), day="voucher"),
    Case(send=functools.partial(_send, mode=1), day="restart"),
    Case(send=functools.partial(_send, new_id=True), day="bad network"),
    Case(consume=functools.partial(_consume, requeue=True), day="garbled order"),
)
