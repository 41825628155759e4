# Refused with: The copy's property 'app_id': observed: None
import pika


def replay_parked(channel, publisher):
    while True:
        method, properties, body = channel.basic_get("parked")
        if method is None:
            return
        copy = pika.BasicProperties(
            message_id=properties.message_id,
            headers=properties.headers,
            content_type=properties.content_type,
        )
        publisher.publish("", "orders", body, copy)
        if not publisher.flush().confirmed:
            channel.basic_reject(method.delivery_tag, requeue=True)
            return
        channel.basic_ack(method.delivery_tag)
