# Refused with: a copy was returned. Still parked: observed: 0
def replay_parked(channel, publisher):
    while True:
        method, properties, body = channel.basic_get("parked")
        if method is None:
            return
        publisher.publish("", "orders", body, properties)
        if publisher.flush().nacked:
            channel.basic_reject(method.delivery_tag, requeue=True)
            return
        channel.basic_ack(method.delivery_tag)
