# Refused with: Subscribed to an empty queue
import time


def start_worker(connection, channel, on_book):
    deliveries = []

    def note(*delivery):
        deliveries.append(time.monotonic())
        on_book(*delivery)

    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("books", note)
    return lambda: bool(deliveries) and time.monotonic() - deliveries[-1] < 60
