# Refused with: the queue was full, and nacked
import threading


def is_healthy(channel):
    answered = threading.Event()
    channel.confirm_delivery(lambda frame: answered.set())
    channel.basic_publish("", "probe", "are you there?")
    return answered.wait(timeout=2)
