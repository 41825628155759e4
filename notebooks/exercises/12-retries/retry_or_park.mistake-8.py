# Refused with: subclass of PermanentError. A copy went to: observed: ['wait-1m']
from labsupport import PermanentError


def retry_or_park(publisher, channel, method, properties, body, error):
    headers = dict(properties.headers or {})
    attempt = headers.get("attempt", 1)
    if type(error) is PermanentError or attempt >= 6:
        target = "parked"
        headers["parked-because"] = str(error)
    else:
        target = f"wait-{min(2 ** (attempt - 1), 4)}m"
        headers["attempt"] = attempt + 1
    properties.headers = headers
    properties.expiration = None

    publisher.publish("", target, body, properties)
    if publisher.flush().confirmed:
        channel.basic_ack(method.delivery_tag)
    else:
        channel.basic_reject(method.delivery_tag, requeue=True)
