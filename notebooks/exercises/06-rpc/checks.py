import contextlib
import threading
import time
from concurrent.futures import Future, wait
from typing import Any

import pika

from labsupport.lab import Lab
from labsupport.learning.checking import (
    PATIENCE,
    Answer,
    WrongError,
    expect,
    open_channel,
    send,
)
from labsupport.link.frames import Frame
from labsupport.waiting import WaitTimeoutError

# A timeout that must run out, and a slow reply's delay. No fixed wait suits both.
SHORT, SLOW = 0.3, 2.5
# A client that keeps only its latest reply may read the right one just in time, but not
# this many times in a row.
ROUNDS = 20


def serve_prices(lab: Lab, answer: Answer) -> str:
    prices = {"teapot": "24.00", "kettle": "31.50"}
    requests = [("teapot", "till-1"), ("samovar", "till-2"), ("kettle", "till-2")]
    tills, link = ("till-1", "till-2"), lab.link()

    def is_done() -> bool:
        return not lab.counts("prices").total

    def has_replied() -> bool:
        return sum(lab.counts(till).ready for till in tills) >= len(requests)

    with open_channel(lab, "prices", *tills, via=link) as channel:
        answer(channel, prices.__getitem__)
        for number, (item, till) in enumerate(requests, 1):
            send(lab, "prices", item, reply_to=till, correlation_id=f"q{number}")
        with contextlib.suppress(WaitTimeoutError):
            lab.wait_until(lambda: is_done() or has_replied(), PATIENCE)
            # Closing waits for the callbacks. This is for an ack from another thread.
            lab.wait_until(is_done, 1)
    _expect_reply_before_ack(link.frames())
    left = lab.drain("prices")
    expect("Requests back in the queue, since they were never acked:", left, [])
    wanted = [[("q1", "24.00")], [("q2", "unknown"), ("q3", "31.50")]]
    for till, expected in zip(tills, wanted, strict=True):
        replies = [
            (m.properties.correlation_id, m.body.decode()) for m in lab.take(till)
        ]
        what = f"The correlation ID and body of each reply to {till!r}:"
        expect(what, sorted(replies, key=str), expected)
    return "Each till got its own answers, and each request was acked after its reply."


def _expect_reply_before_ack(frames: list[Frame]) -> None:
    held: dict[tuple[int, int], str] = {}
    forgotten: set[str] = set()
    for frame in frames:
        method = frame.method
        if frame.name == "Basic.Consume" and method.no_ack:
            raise WrongError(
                "With auto-ack the broker forgets a request as it sends it. If the "
                "server dies before it has replied, nobody ever answers."
            )
        if frame.name == "Basic.Deliver":
            held[frame.channel, method.delivery_tag] = frame.properties.correlation_id
        elif frame.name == "Basic.Ack" and frame.sender == "client":
            last = method.delivery_tag
            tags = range(1, last + 1) if method.multiple else [last]
            forgotten |= {held.get((frame.channel, tag), "") for tag in tags}
        elif frame.properties and frame.properties.correlation_id in forgotten:
            raise WrongError(
                f"The ack for {frame.properties.correlation_id!r} went out before its "
                "reply. If the server dies between the two, nobody ever answers."
            )


def _reply(server: Any, request: Any, text: str) -> None:
    label = pika.BasicProperties(correlation_id=request.correlation_id)
    server.basic_publish("", request.reply_to, text, label)


def _expect_question(request: Any, body: bytes, items: list[str]) -> None:
    if not request.reply_to:
        raise WrongError("A request has no reply_to, so the server cannot answer it.")
    if body.decode(errors="replace") not in items:
        raise WrongError(f"A request's body should be the item alone, and is {body!r}.")


def ask_all(lab: Lab, answer: Answer) -> str:
    _ask_about(lab, answer, ["teapot", "kettle", "urn", "cup"])
    _ask_about(lab, answer, [f"mug {number}" for number in range(12, 0, -1)])
    _ask_about(lab, answer, ["cup", "urn", "cup"])
    return "The replies to three lists came shuffled, and each found its question."


def _ask_about(lab: Lab, answer: Answer, items: list[str]) -> None:
    stock = {item: str((37 * n + 12) % 100) for n, item in enumerate(items)}
    requests: list[tuple[Any, str]] = []

    def on_request(server: Any, _method: Any, properties: Any, body: bytes) -> None:
        _expect_question(properties, body, items)
        requests.append((properties, body.decode()))
        if len(requests) == len(items):
            for request, item in requests[1::2] + requests[::2]:
                _reply(server, request, stock[item])

    with open_channel(lab, "stock") as server, open_channel(lab) as channel:
        server.basic_consume("stock", on_request, auto_ack=True)
        try:
            answers = answer(channel, list(items))
        except Exception as error:
            lab.raise_faults()  # These may be why a wait ran out.
            if isinstance(error, TimeoutError) and len(requests) < len(items):
                raise WrongError(
                    f"You gave up waiting when the server had {len(requests)} of the "
                    f"{len(items)} questions. It answers only once it has them all."
                ) from None
            raise
    if answers is None:
        raise WrongError("ask_all returned nothing. Return the list of answers.")
    expect(f"The answers for {items}:", answers, [stock[item] for item in items])


class _Server:
    """Collects requests. The check decides which one is answered, and when."""

    def __init__(self, channel: Any) -> None:
        self.channel = channel
        self.requests: list[tuple[Any, bytes]] = []
        self.asked: set[bytes] = set()
        channel.basic_consume(
            "stock", lambda *delivery: self.requests.append(delivery[2:]), auto_ack=True
        )


class _Call:
    """One call of the learner's `ask`, on a thread, while the check plays server."""

    def __init__(
        self, lab: Lab, server: _Server, ask: Answer, item: str, timeout: float
    ) -> None:
        self.lab, self.timeout, self.text = lab, timeout, f"ask({item!r}, {timeout})"
        self.channel = server.channel
        self.outcome, self.seconds = Future[Any](), 0.0
        threading.Thread(target=self._run, args=(ask, item), daemon=True).start()
        self.request = self._take_request(server, item)

    def _run(self, ask: Answer, item: str) -> None:
        start = time.monotonic()
        try:
            self.outcome.set_result(ask(item, self.timeout))
        except BaseException as error:
            self.seconds = time.monotonic() - start
            self.outcome.set_exception(error)

    def _take_request(self, server: _Server, item: str) -> Any:
        def arrived() -> bool:
            if self.outcome.done() and not self._timed_out():
                self.outcome.result()  # The learner's own exception, if there is one.
            return bool(server.requests)

        try:
            self.lab.wait_until(arrived, PATIENCE)
        except WaitTimeoutError:
            raise WrongError(f"{self.text} sent no request to 'stock'.") from None
        request, body = server.requests.pop(0)
        if body != item.encode() and body in server.asked:
            raise WrongError(
                f"The request for {body.decode()!r} was sent a second time. The server "
                "may have done the work already."
            )
        _expect_question(request, body, [item])
        server.asked.add(body)
        return request

    def _timed_out(self) -> bool:
        return isinstance(self.outcome.exception(), TimeoutError)

    def reply(self, text: str) -> None:
        _reply(self.channel, self.request, text)

    def looks_like(self, other: "_Call") -> bool:
        mine, theirs = self.request, other.request
        same_id = mine.correlation_id == theirs.correlation_id
        return bool(same_id and mine.reply_to == theirs.reply_to)

    def has_ended(self, seconds: float) -> bool:
        wait([self.outcome], seconds)
        self.lab.raise_faults()
        return self.outcome.done()

    def expect_answer(self, wanted: str, when: str) -> None:
        if not self.has_ended(PATIENCE + 1) or self._timed_out():
            raise WrongError(f"{self.text} did not return the reply that came {when}.")
        if self.outcome.result() is None:
            raise WrongError(f"{self.text} returned nothing. Return the reply's body.")
        expect(
            f"{self.text}, answered {when}, returned:", self.outcome.result(), wanted
        )

    def expect_timeout(self, when: str) -> None:
        if not self.outcome.done():
            raise WrongError(f"{self.text} was still waiting after {SLOW} s, {when}.")
        if not self._timed_out():
            raise WrongError(
                f"{self.text} returned {self.outcome.result()!r}, {when}. "
                "It should raise TimeoutError."
            )
        if self.seconds < 0.9 * self.timeout:
            raise WrongError(f"{self.text} gave up before its time had run out.")


def connect_to_stock(lab: Lab, answer: Answer) -> str:
    with (
        open_channel(lab, "stock") as channel,
        open_channel(lab) as first,
        open_channel(lab) as second,
    ):
        server, ask, neighbour = _Server(channel), answer(first), answer(second)
        if ask is None:
            raise WrongError("connect_to_stock returned nothing. Return your `ask`.")
        if not callable(ask):
            raise WrongError(f"Return the function `ask` itself, and not {ask!r}.")

        calls = [_Call(lab, server, each, "teapot", 5) for each in (ask, neighbour)]
        for call, text in (calls[1], "11 left"), (calls[0], "12 left"):
            call.reply(text)
            call.expect_answer(text, "while another checkout was asking too")

        urn = _Call(lab, server, ask, "urn", SHORT)
        try:
            urn.has_ended(SLOW)
            urn.expect_timeout("though no reply had come")
        except WrongError:
            urn.reply("1 left")  # Frees a call that would wait for ever.
            raise

        kettle = _Call(lab, server, ask, "kettle", 8)
        urn.reply("1 left")
        kettle.has_ended(SLOW)
        kettle.reply("3 left")
        kettle.expect_answer("3 left", f"after {SLOW} s, behind the urn's late reply")

        again, deadline = _Call(lab, server, ask, "urn", SHORT), time.monotonic() + SLOW
        while not again.has_ended(SHORT / 6) and time.monotonic() < deadline:
            urn.reply("1 left")
        again.expect_timeout("though only replies to an earlier call had come")

        last = _Call(lab, server, ask, "cup", 5)
        again.reply("0 left")
        last.reply("80 left")
        last.expect_answer("80 left", "just behind a late reply")

        given_up = _Call(lab, server, ask, "jug", SHORT)
        given_up.has_ended(SLOW)
        given_up.expect_timeout("though no reply had come")
        retry = _Call(lab, server, ask, "jug", 8)
        given_up.reply("5 left")
        if retry.looks_like(given_up):
            retry.has_ended(SLOW)  # Time to take that reply for its own.
        retry.reply("4 left")
        retry.expect_answer("4 left", "after the late reply to the same question")

        for number in range(ROUNDS):
            call = _Call(lab, server, ask, "mug", 5)
            call.reply(f"{number} left")
            given_up.reply("5 jugs left")
            call.expect_answer(f"{number} left", "just ahead of a late reply")
    return "Three calls timed out, and no other call was misled by their late replies."
