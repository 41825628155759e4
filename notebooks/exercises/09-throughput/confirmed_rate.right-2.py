import time
from concurrent.futures import ThreadPoolExecutor


def confirmed_rate(publisher, count):
    def send(number):
        publisher.publish_and_wait("", "timed", str(number))

    start = time.monotonic()
    with ThreadPoolExecutor(20) as threads:
        list(threads.map(send, range(count)))
    return round(count / (time.monotonic() - start))
