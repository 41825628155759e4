# Refused with: With only urls[2] alive, your code raised
import pika


def connect_to_any(urls):
    return pika.Connection(pika.URLParameters(urls[1]))
