def publish_one(connection, exchange, routing_key, body):
    answers = []
    names = {"Basic.Ack": "confirmed", "Basic.Nack": "nacked"}
    channel = connection.channel()
    channel.confirm_delivery(lambda frame: answers.append(names[frame.method.NAME]))
    channel.add_on_return_callback(lambda *_: answers.append("returned"))
    channel.basic_publish(exchange, routing_key, body, mandatory=True)
    # In silence this raises TimeoutError, which the check accepts with a remark.
    lab.wait_until(lambda: answers or not channel.is_open, timeout=3)
    return answers[0] if answers else "unknown"
