# Refused with: the most unanswered at once was 1.
import queue


def publish_invoices(channel, bodies, window):
    answers, nacked = queue.Queue(), []
    channel.confirm_delivery(lambda frame: answers.put(frame.method.NAME))
    for body in bodies:
        channel.basic_publish("", "invoices", body)
        if answers.get(timeout=5) == "Basic.Nack":
            nacked.append(body)
    return nacked
