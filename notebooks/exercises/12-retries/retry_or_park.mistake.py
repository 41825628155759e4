# Refused with: The header 'parked-because': observed: None
WAITS = ["wait-1m", "wait-2m", "wait-4m", "wait-4m", "wait-4m"]


def retry_or_park(publisher, channel, method, properties, body, error):
    """The lesson's retry_later, with the new queues' names."""
    attempt = (properties.headers or {}).get("attempt", 1)
    target = "parked" if attempt > len(WAITS) else WAITS[attempt - 1]
    properties.headers = {**(properties.headers or {}), "attempt": attempt + 1}
    publisher.publish("", target, body, properties)
    if publisher.flush().confirmed:
        channel.basic_ack(method.delivery_tag)
    else:
        channel.basic_reject(method.delivery_tag, requeue=True)
