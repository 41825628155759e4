# Refused with: Your code was still running after
import time


def publish_one(connection, exchange, routing_key, body):
    answers = []
    names = {"Basic.Ack": "confirmed", "Basic.Nack": "nacked"}
    channel = connection.channel()
    channel.confirm_delivery(lambda frame: answers.append(names[frame.method.NAME]))
    channel.add_on_return_callback(lambda *_: answers.append("returned"))
    channel.basic_publish(exchange, routing_key, body, mandatory=True)
    while not answers and channel.is_open:
        time.sleep(0.01)
    return answers[0] if answers else "unknown"
