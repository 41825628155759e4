from typing import Any

import pika

from labsupport.lab import Lab
from labsupport.learning.checking import (
    Answer,
    eventually,
    expect,
    open_channel,
    run_on_channel,
    send,
)


def serve_prices(lab: Lab, answer: Answer) -> str:
    with open_channel(lab, "prices", "replies") as channel:
        answer(channel, {"teapot": "24.00", "kettle": "31.50"}.__getitem__)
        for number, item in enumerate(("teapot", "samovar", "kettle"), 1):
            send(lab, "prices", [item], reply_to="replies", correlation_id=f"q{number}")
        eventually(
            lab, "Replies to 3 requests:", lambda: lab.counts("replies").ready, 3
        )
    replies = [
        (each.properties.correlation_id, each.body.decode())
        for each in lab.take("replies")
    ]
    wanted = [("q1", "24.00"), ("q2", "unknown"), ("q3", "31.50")]
    expect("Each reply's correlation ID and body:", replies, wanted)
    expect("Requests that were never acked:", lab.drain("prices"), [])
    return "Every request got its answer, even the one that failed."


def ask_all(lab: Lab, answer: Answer) -> str:
    stock = {"teapot": "12", "kettle": "3", "urn": "1", "cup": "80"}
    requests: list[tuple[Any, str]] = []

    def on_request(channel: Any, _method: Any, properties: Any, body: bytes) -> None:
        expect("A request has a reply_to:", bool(properties.reply_to), True)
        requests.append((properties, body.decode()))
        if len(requests) == len(stock):
            for request, item in requests[1::2] + requests[::2]:
                label = pika.BasicProperties(correlation_id=request.correlation_id)
                channel.basic_publish("", request.reply_to, stock[item], label)

    with open_channel(lab, "stock") as server:
        server.basic_consume("stock", on_request, auto_ack=True)
        answers = run_on_channel(lab, answer, list(stock))
    expect(f"The answers for {list(stock)}:", answers, list(stock.values()))
    return "The replies came shuffled, and each found its question."
