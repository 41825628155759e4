import queue

import pika


def send_durably(channel, bodies):
    arguments = {"x-queue-type": "classic", "x-max-length": 1000}
    channel.queue_declare("orders", durable=True, arguments=arguments)
    channel.queue_bind("orders", "amq.direct", "new")
    answers = queue.SimpleQueue()
    channel.confirm_delivery(answers.put)
    for body in bodies:
        channel.basic_publish(
            "amq.direct", "new", body, pika.BasicProperties(delivery_mode=2)
        )
        answers.get(timeout=10)
