# Refused with: The copy's message ID
def replay_parked(channel, publisher):
    while True:
        method, _, body = channel.basic_get("parked")
        if method is None:
            return
        publisher.publish("", "orders", body)
        if not publisher.flush().confirmed:
            channel.basic_reject(method.delivery_tag, requeue=True)
            return
        channel.basic_ack(method.delivery_tag)
