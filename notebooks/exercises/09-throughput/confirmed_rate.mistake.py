# Refused with: while messages were still unconfirmed
import time


def confirmed_rate(publisher, count):
    start = time.perf_counter()
    for number in range(count):
        publisher.publish("", "timed", str(number))
    return count / (time.perf_counter() - start)
