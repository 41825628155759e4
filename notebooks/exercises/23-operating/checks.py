import contextlib
import dataclasses
import secrets
from collections.abc import Callable
from typing import Any

from pika.exceptions import ChannelClosedByBroker

from labsupport import ConfirmedPublisher
from labsupport.broker.address import Address
from labsupport.broker.handshake import brief_channel
from labsupport.broker.management import RefusedError
from labsupport.lab import Lab
from labsupport.learning.checking import Answer, WrongError, expect, open_channel

KEY = "order.placed"
RIGHTS = {"configure", "write", "read"}
OWN_QUEUES = ["invoices", "refunds"]
OTHER_QUEUES = ["orders", "invoices.eu", "old-invoices", "refunds.eu", "old-refunds"]
OTHER_EXCHANGES = ["shop", "mail.bulk", "voicemail"]
STEPS = ["queue_declare", "queue_bind", "queue_unbind", "queue_purge", "queue_delete"]


def _billing_login(lab: Lab, rights: object) -> Address:
    if not (
        isinstance(rights, dict)
        and set(rights) == RIGHTS
        and all(isinstance(pattern, str) for pattern in rights.values())
    ):
        raise WrongError(
            'Return a dictionary with one text for each of "configure", "write" and '
            f'"read". An empty text allows nothing. You returned {rights!r}.'
        )
    api, password = lab.broker.api, secrets.token_hex()
    api.put("users", "billing", body={"password": password, "tags": ""})
    try:
        api.put("permissions", lab.address.vhost, "billing", body=rights)
    except RefusedError as refusal:
        if "regexp" not in str(refusal):
            raise
        raise WrongError(
            f"One of {list(rights.values())} is not a regular expression. Check its "
            "brackets, and that each * follows something that it can repeat."
        ) from None
    return dataclasses.replace(lab.address, user="billing", password=password)


def _may(login: Address, call: str, *names: str) -> bool:
    with brief_channel(login) as channel:
        try:
            getattr(channel, call)(*names)
        except ChannelClosedByBroker as refusal:
            if refusal.reply_code != 403:
                raise
            return False
    return True


def _may_publish(login: Address, exchange: str) -> bool:
    with ConfirmedPublisher(login.url) as publisher:
        publisher.publish(exchange, "orders", "from billing")
        return bool(publisher.flush().confirmed)


def billing_permissions(lab: Lab, answer: Answer) -> str:
    login = _billing_login(lab, answer())
    queues, exchanges = OWN_QUEUES + OTHER_QUEUES, ["mail", *OTHER_EXCHANGES]
    with open_channel(lab, *queues) as channel:
        for exchange in exchanges:
            channel.exchange_declare(exchange, "fanout")
            channel.queue_bind("orders", exchange)

    readable = [queue for queue in queues if _may(login, "basic_get", queue)]
    expect("Billing could read from:", readable, OWN_QUEUES)
    if _may_publish(login, ""):
        raise WrongError(
            "Billing put a message into 'orders', through the default exchange."
        )
    writable = [exchange for exchange in exchanges if _may_publish(login, exchange)]
    expect("Billing could publish to:", writable, ["mail"])
    if any(_may(login, "queue_bind", queue, "mail") for queue in OWN_QUEUES):
        raise WrongError(
            "Billing bound a queue of its own to 'mail', and would get everyone's "
            "mail. A bind takes write on the queue, and read on the exchange."
        )
    deleted = [queue for queue in queues if _may(login, "queue_delete", queue)]
    deleted += [name for name in exchanges if _may(login, "exchange_delete", name)]
    expect("Billing could delete:", deleted, [])
    return (
        "Billing read its two queues and published to mail. It was refused the "
        "others, and could delete nothing."
    )


class _Died(BaseException):
    """The operator's script ends here, as if its terminal had been closed."""


class _Move:
    """One run of the answer, with an order placed before and after each step."""

    def __init__(self, lab: Lab, publisher: ConfirmedPublisher, dies: bool) -> None:
        self._lab, self._publisher, self._dies = lab, publisher, dies
        self._is_dead = False
        self._steps = 0
        self._moments: dict[str, str] = {}

    def run(self, answer: Answer) -> None:
        with open_channel(self._lab, "orders") as channel:
            channel.exchange_declare("shop", "direct", durable=True)
            channel.queue_bind("orders", "shop", KEY)
            for _ in range(3):
                self.place("in the backlog")
            for name in STEPS:
                setattr(channel, name, self._as_step(name, getattr(channel, name)))
            with contextlib.suppress(_Died):
                answer(channel, self._as_step("carry", self._carry))
        if not self._steps:
            raise WrongError("You took no step on the channel that you were given.")

    def place(self, moment: str) -> None:
        order = f"order {len(self._moments) + 1}"
        self._moments[order] = moment
        self._publisher.publish("shop", KEY, order)
        if not self._publisher.flush().confirmed:
            raise WrongError(f"No queue took the order that came {moment}.")

    def require_all(self, found: list[str], story: str) -> None:
        if lost := [
            when for order, when in self._moments.items() if order not in found
        ]:
            raise WrongError(
                f"{story} Lost: {len(lost)} of {len(self._moments)} orders. "
                f"The first of them came {lost[0]}."
            )

    def _as_step(self, name: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def step(*args: Any, **options: Any) -> Any:
            if self._is_dead:
                raise _Died
            self._steps += 1
            queue = args[0] if args else options.get("queue", options.get("source"))
            told = f"step {self._steps}, your {name} of {queue!r}"
            self.place(f"just before {told}")
            result = call(*args, **options)
            self.place(f"just after {told}")
            self._is_dead = self._dies and (name, queue) == ("queue_delete", "orders")
            return result

        return step

    def _carry(self, source: str, target: str) -> None:
        self._lab.counts(target)  # Names the queues that exist, if this one does not.
        for order in self._lab.drain(source):
            self._publisher.publish("", target, order)
        self._publisher.flush()


def _queue_types(lab: Lab) -> dict[str, str]:
    queues = lab.broker.api.get("queues", lab.address.vhost, columns="name,type")
    return {queue["name"]: queue["type"] for queue in queues}


def make_quorum(lab: Lab, answer: Answer) -> str:
    with ConfirmedPublisher(lab.url) as publisher:
        move = _Move(lab, publisher, dies=False)
        move.run(answer)
        expect("The queues at the end:", _queue_types(lab), {"orders": "quorum"})
        move.place("after the move")
        move.require_all(lab.drain("orders"), "Your script ran to its end.")

    lab.reset()
    with ConfirmedPublisher(lab.url) as publisher:
        move = _Move(lab, publisher, dies=True)
        move.run(answer)

    def exclusive_queues_are_gone() -> bool:
        queues = lab.broker.api.get("queues", lab.address.vhost, columns="exclusive")
        return not any(queue.get("exclusive") for queue in queues)

    lab.wait_until(exclusive_queues_are_gone)
    for queue in lab.broker.api.get("queues", lab.address.vhost):
        if timers := queue["arguments"].keys() & {"x-expires", "x-message-ttl"}:
            raise WrongError(
                "Your script died just after it had deleted 'orders'. The orders are "
                f"in {queue['name']!r}, and its {min(timers)} will throw them away."
            )
    found = [order for queue in _queue_types(lab) for order in lab.drain(queue)]
    move.require_all(found, "Your script died just after it had deleted 'orders'.")
    return (
        "'orders' is a quorum queue, with the backlog and every order that came "
        "during the move. A script that died half way lost none either."
    )
