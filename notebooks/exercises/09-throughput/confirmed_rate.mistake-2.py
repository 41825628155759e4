# Refused with: Your clock missed some of that
import time


def confirmed_rate(publisher, count):
    start = time.perf_counter()
    for number in range(count):
        publisher.publish("", "timed", str(number))
    seconds = time.perf_counter() - start
    return publisher.flush().confirmed / seconds
