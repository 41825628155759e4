# Refused with: late reply to the same question, returned: observed: '5 left'
import pika


def connect_to_stock(channel):
    replies = {}

    def on_reply(channel, method, properties, body):
        replies[properties.correlation_id] = body.decode()

    reply_to = channel.queue_declare("", exclusive=True).method.queue
    channel.basic_consume(reply_to, on_reply, auto_ack=True)

    def ask(item, timeout):
        label = f"{item}-{len(replies)}"
        properties = pika.BasicProperties(reply_to=reply_to, correlation_id=label)
        channel.basic_publish("", "stock", item, properties)
        return lab.wait_until(lambda: replies.get(label), timeout)

    return ask
