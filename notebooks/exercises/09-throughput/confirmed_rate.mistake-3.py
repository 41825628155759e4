# Refused with: your whole call took only
import time


def confirmed_rate(publisher, count):
    start = time.perf_counter()
    for number in range(count):
        publisher.publish("", "timed", str(number))
    publisher.flush()
    return (time.perf_counter() - start) / count
