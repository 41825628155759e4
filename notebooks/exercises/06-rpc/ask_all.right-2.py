import pika


def ask_all(channel, items):
    queues = [channel.queue_declare("", exclusive=True).method.queue for _ in items]
    for item, queue in zip(items, queues, strict=True):
        channel.basic_publish("", "stock", item, pika.BasicProperties(reply_to=queue))

    def reply_in(queue):
        return lab.wait_until(lambda: channel.basic_get(queue, auto_ack=True)[2])

    return [reply_in(queue).decode() for queue in queues]
