"""Spoilers: the clinic's healthy shop, and what is wrong in each case."""

import json
import random
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pika

Part = Callable[..., object]
FAULTS = {
    "wire": ("wrong binding", "wrong dead-letter key", "short queue"),
    "send": ("transient", "new ID", "one ID"),
    "consume": ("auto-ack", "ack first", "no ack if free", "requeue", "ack if garbled"),
}


def _wire(fault: str = "") -> Part:
    def wire(channel: Any) -> None:
        arguments: dict[str, object] = {
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": "failures" if "dead-letter" in fault else "failed",
        }
        if fault == "short queue":
            arguments["x-max-length"] = 4
        channel.exchange_declare("shop", "direct", durable=True)
        channel.queue_declare("failed", durable=True)
        channel.queue_declare("orders", durable=True, arguments=arguments)
        key = "orders.placed" if fault == "wrong binding" else "order.placed"
        channel.queue_bind("orders", "shop", key)

    return wire


def _send(fault: str = "") -> Part:
    def send(channel: Any, order: dict[str, Any]) -> None:
        wrong_ids = {"new ID": uuid.uuid4().hex[:8], "one ID": "order-1"}
        properties = pika.BasicProperties(
            message_id=wrong_ids.get(fault, f"order-{order['number']}"),
            delivery_mode=1 if fault == "transient" else 2,
        )
        channel.basic_publish("shop", "order.placed", json.dumps(order), properties)

    return send


def _consume(fault: str = "") -> Part:
    def consume(channel: Any, charge: Callable[[str, bytes], bool]) -> None:
        def on_order(channel: Any, method: Any, properties: Any, body: bytes) -> None:
            if fault == "ack first":
                channel.basic_ack(method.delivery_tag)
            try:
                should_ack = charge(properties.message_id, body) or fault != "no ack if free"
                should_reject = False
            except ValueError:
                should_ack = fault == "ack if garbled"
                should_reject = not should_ack
            if fault in ("auto-ack", "ack first"):
                return
            if should_ack:
                channel.basic_ack(method.delivery_tag)
            elif should_reject:
                channel.basic_reject(method.delivery_tag, requeue=fault == "requeue")

        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("orders", on_order, auto_ack=fault == "auto-ack")

    return consume


@dataclass(frozen=True)
class Day:
    """The number of the order that meets each trouble, or 0 if the day is spared it."""

    bad_network: int = 0
    deploy: int = 0
    voucher: int = 0
    garbled: int = 0
    restart: bool = False


HARD_DAY = Day(bad_network=2, deploy=3, voucher=4, garbled=5, restart=True)
WIRE, SEND, CONSUME = _wire(), _send(), _consume()


@dataclass(frozen=True)
class Case:
    """A shop's three parts, and what its day brings."""

    wire: Part = WIRE
    send: Part = SEND
    consume: Part = CONSUME
    day: Day = Day()


CASES = (
    Case(),
    Case(wire=_wire("wrong binding")),
    Case(consume=_consume("auto-ack"), day=Day(deploy=3)),
    Case(consume=_consume("no ack if free"), day=Day(voucher=3)),
    Case(send=_send("transient"), day=Day(restart=True)),
    Case(send=_send("new ID"), day=Day(bad_network=3)),
    Case(consume=_consume("requeue"), day=Day(garbled=3)),
)


def faults_of(seed: int) -> dict[str, str]:
    """One or two parts, and the fault of each. Saved answers rely on what a seed picks."""
    chance = random.Random(seed)
    parts = chance.sample(list(FAULTS), chance.choice((1, 2, 2)))
    return {part: chance.choice(FAULTS[part]) for part in parts}


def case_of(seed: int) -> Case:
    """Every seed has the same day, so that the day says nothing of the faults."""
    wire, send, consume = (faults_of(seed).get(part, "") for part in FAULTS)
    return Case(_wire(wire), _send(send), _consume(consume), HARD_DAY)
