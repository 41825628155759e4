# Refused with: The ack for 'q1' went out before its reply
import pika


def serve_prices(channel, price_of):
    def on_request(channel, method, properties, body):
        try:
            answer = price_of(body.decode())
        except KeyError:
            answer = "unknown"
        channel.basic_ack(method.delivery_tag)
        label = pika.BasicProperties(correlation_id=properties.correlation_id)
        channel.basic_publish("", properties.reply_to, answer, label)

    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("prices", on_request)
