import time


def publish_one(connection, exchange, routing_key, body):
    confirms, returns = [], []
    channel = connection.channel()
    channel.confirm_delivery(lambda frame: confirms.append(frame.method.NAME))
    channel.add_on_return_callback(lambda *message: returns.append(message))
    channel.basic_publish(exchange, routing_key, body, mandatory=True)

    # pika has no callback for a closed channel, so look at it now and then.
    deadline = time.monotonic() + 3
    while not confirms and channel.is_open and time.monotonic() < deadline:
        time.sleep(0.005)

    if returns:
        return "returned"
    if not confirms:
        return "unknown"
    return "confirmed" if confirms == ["Basic.Ack"] else "nacked"
