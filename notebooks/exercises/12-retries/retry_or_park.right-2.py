import pika

from labsupport import PermanentError, UnconfirmedError

WAITS = {1: "wait-1m", 2: "wait-2m", 3: "wait-4m", 4: "wait-4m", 5: "wait-4m"}


def retry_or_park(publisher, channel, method, properties, body, error):
    headers = {"attempt": 1, **(properties.headers or {})}
    wait = None if isinstance(error, PermanentError) else WAITS.get(headers["attempt"])
    headers["attempt"] += 1
    if not wait:
        headers["parked-because"] = repr(error)
    fields = {**vars(properties), "headers": headers, "expiration": None}
    try:
        publisher.publish_and_wait(
            "", wait or "parked", body, pika.BasicProperties(**fields)
        )
    except UnconfirmedError:
        channel.basic_nack(method.delivery_tag)
    else:
        channel.basic_ack(method.delivery_tag)
