# Refused with: observed: 'confirmed' expected: 'returned'
import queue


def publish_one(connection, exchange, routing_key, body):
    answers = queue.Queue()
    channel = connection.channel()
    channel.confirm_delivery(lambda frame: answers.put(frame.method.NAME))
    channel.basic_publish(exchange, routing_key, body)
    try:
        return "confirmed" if answers.get(timeout=2) == "Basic.Ack" else "nacked"
    except queue.Empty:
        return "unknown"
