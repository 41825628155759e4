"""A web checkout that answers 202 only once the broker has confirmed the order.

    ./lab example checkout
    curl -i localhost:8000/orders -d '{"id": "order-1", "cents": 2400}'

In production, with messaging/ beside this file and the cluster's URLs in AMQP_URL:

    gunicorn --preload --workers 2 --threads 16 checkout:app
"""

import contextlib
import json
import logging
import os
from collections.abc import Iterable
from http import HTTPStatus
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

import pika
from messaging import ConfirmedPublisher, RetryQueues, UnconfirmedError

URLS = os.environ["AMQP_URL"].split()
QUEUES = RetryQueues("orders", delays=[1, 5, 25], max_length=100_000)  # As in worker.py.
MAX_ORDER_BYTES = 64 * 1024

logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
logging.getLogger("pika").setLevel(logging.CRITICAL)
QUEUES.declare_on(URLS)
# One for all threads. Each forked worker gets a connection of its own. The worker ignores
# duplicates, so a message whose confirm was lost may be resent.
publisher = ConfirmedPublisher(URLS, resends=3, timeout=5)


def take_order(request: WSGIEnvironment) -> tuple[HTTPStatus, object]:
    try:
        size = int(request.get("CONTENT_LENGTH") or 0)
        order = json.loads(request["wsgi.input"].read(size if 0 < size <= MAX_ORDER_BYTES else 0))
    except (ValueError, RecursionError):
        order = None
    match order:
        # The customer's side picks the ID, so that its retry is the same order and not another.
        case {"id": str(name), "cents": int(cents)} if (
            name.isprintable() and 0 < len(name) <= 60 and type(cents) is int and 0 < cents < 10**9
        ):
            properties = pika.BasicProperties(message_id=name, content_type="application/json")
        case _:
            return HTTPStatus.BAD_REQUEST, {"expected": {"id": "order-1", "cents": 2400}}
    try:
        publisher.publish_and_wait("", QUEUES.name, json.dumps(order), properties)
    except UnconfirmedError:
        # Not a "no": this try, or an earlier one, may be charged all the same.
        return HTTPStatus.SERVICE_UNAVAILABLE, {"retry_with_id": name}
    return HTTPStatus.ACCEPTED, {"accepted": name}


def app(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    match request["REQUEST_METHOD"], request["PATH_INFO"]:
        case "POST", "/orders":
            status, answer = take_order(request)
        case "GET", "/health":
            status = HTTPStatus.OK if publisher.connected else HTTPStatus.SERVICE_UNAVAILABLE
            answer = publisher.counters
        case _:
            status, answer = HTTPStatus.NOT_FOUND, ["POST /orders", "GET /health"]
    start_response(f"{status.value} {status.phrase}", [("Content-Type", "application/json")])
    return [json.dumps(answer).encode() + b"\n"]


class Server(ThreadingMixIn, WSGIServer):
    request_queue_size, daemon_threads = 128, True


if __name__ == "__main__":
    port = int(os.getenv("PORT", "8000"))
    try:
        server = make_server("127.0.0.1", port, app, Server)
    except OSError as error:
        raise SystemExit(f"Port {port}: {error.strerror}. Set PORT to another.") from None
    logging.info("Taking orders at http://127.0.0.1:%d/orders", port)
    with publisher, server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
