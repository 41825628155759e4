# Refused with: observed: '1 left' expected: '3 left'
import pika


def connect_to_stock(channel):
    queue = channel.queue_declare("", exclusive=True).method.queue

    def ask(item, timeout):
        channel.basic_publish("", "stock", item, pika.BasicProperties(reply_to=queue))
        body = lab.wait_until(lambda: channel.basic_get(queue, True)[2], timeout)
        return body.decode()

    return ask
