# Refused with: KeyError: 'samovar'
import pika


def serve_prices(channel, price_of):
    def on_request(channel, method, properties, body):
        answer = price_of(body.decode())
        label = pika.BasicProperties(correlation_id=properties.correlation_id)
        channel.basic_publish("", properties.reply_to, answer, label)
        channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("prices", on_request)
