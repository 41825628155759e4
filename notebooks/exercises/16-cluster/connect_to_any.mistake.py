# Refused with: With only urls[1] alive, your code raised
import pika


def connect_to_any(urls):
    parameters = pika.URLParameters(urls[0])
    parameters.connection_attempts, parameters.retry_delay = 3, 0.1
    return pika.Connection(parameters)
