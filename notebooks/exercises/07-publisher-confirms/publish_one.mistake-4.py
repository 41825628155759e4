# Refused with: 200 ms away, you returned: observed: 'unknown'
import time


def publish_one(connection, exchange, routing_key, body):
    answers = []
    names = {"Basic.Ack": "confirmed", "Basic.Nack": "nacked"}
    channel = connection.channel()
    channel.confirm_delivery(lambda frame: answers.append(names[frame.method.NAME]))
    channel.add_on_return_callback(lambda *_: answers.append("returned"))
    channel.basic_publish(exchange, routing_key, body, mandatory=True)
    time.sleep(0.02)
    return answers[0] if answers else "unknown"
