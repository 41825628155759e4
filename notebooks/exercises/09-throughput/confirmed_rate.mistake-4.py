# Refused with: the last of 40 confirms came
import time


def confirmed_rate(publisher, count):
    for number in range(count):
        publisher.publish("", "timed", str(number))
    start = time.perf_counter()
    publisher.flush()
    return count / (time.perf_counter() - start)
