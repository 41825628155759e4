# Refused with: True for a node that is cut off
import threading


def is_healthy(channel):
    stored = threading.Event()

    def on_answer(frame):
        if frame.method.NAME == "Basic.Ack":
            stored.set()

    channel.confirm_delivery(on_answer)
    channel.basic_publish("", "health", "are you there?")
    return stored.wait(timeout=2)
