import pika


def connect_to_stock(channel):
    def ask(item, timeout):
        queue = channel.queue_declare("", exclusive=True).method.queue
        channel.basic_publish("", "stock", item, pika.BasicProperties(reply_to=queue))
        try:
            body = lab.wait_until(lambda: channel.basic_get(queue, True)[2], timeout)
        finally:
            channel.queue_delete(queue)
        return body.decode()

    return ask
