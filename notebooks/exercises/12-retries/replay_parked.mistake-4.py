# Refused with: never answered the publisher. Still parked: observed: []
def replay_parked(channel, publisher):
    while True:
        method, properties, body = channel.basic_get("parked")
        if method is None:
            return
        publisher.publish("", "orders", body, properties)
        report = publisher.flush()
        if report.nacked or report.returned:
            channel.basic_reject(method.delivery_tag, requeue=True)
            return
        channel.basic_ack(method.delivery_tag)
