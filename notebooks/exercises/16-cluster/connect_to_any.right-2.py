import random

import pika


def connect_to_any(urls):
    while True:
        try:
            return pika.Connection(pika.URLParameters(random.choice(urls)))
        except pika.exceptions.AMQPConnectionError:
            continue
