# Refused with: The connection that you returned is closed
import contextlib

import pika


def connect_to_any(urls):
    for url in urls:
        with contextlib.suppress(pika.exceptions.AMQPConnectionError):
            with pika.Connection(pika.URLParameters(url)) as connection:
                return connection
