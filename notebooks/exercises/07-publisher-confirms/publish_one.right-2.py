import queue


def publish_one(connection, exchange, routing_key, body):
    # A return comes before its ack, so the first answer decides.
    answers = queue.Queue()
    names = {"Basic.Ack": "confirmed", "Basic.Nack": "nacked"}
    channel = connection.channel()
    channel.confirm_delivery(lambda frame: answers.put(names[frame.method.NAME]))
    channel.add_on_return_callback(lambda *_: answers.put("returned"))
    channel.basic_publish(exchange, routing_key, body, mandatory=True)
    try:
        return answers.get(timeout=2)
    except queue.Empty:
        return "unknown"
