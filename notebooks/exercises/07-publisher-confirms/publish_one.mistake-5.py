# Refused with: still open, you returned: observed: 'nacked'
import time


def publish_one(connection, exchange, routing_key, body):
    answers = []
    names = {"Basic.Ack": "confirmed", "Basic.Nack": "nacked"}
    channel = connection.channel()
    channel.confirm_delivery(lambda frame: answers.append(names[frame.method.NAME]))
    channel.add_on_return_callback(lambda *_: answers.append("returned"))
    channel.basic_publish(exchange, routing_key, body, mandatory=True)
    deadline = time.monotonic() + 3
    while not answers and channel.is_open and time.monotonic() < deadline:
        time.sleep(0.01)
    if answers:
        return answers[0]
    return "nacked" if channel.is_open else "unknown"
