# Refused with: you returned None
import contextlib

import pika


def connect_to_any(urls):
    for url in urls:
        with contextlib.suppress(pika.exceptions.AMQPConnectionError):
            pika.Connection(pika.URLParameters(url)).close()
