# Refused with: no node can be reached just now
import contextlib
import time

import pika


def publish_all(connect, orders):
    left = list(orders)
    while left:
        with connect() as connection, contextlib.suppress(pika.exceptions.AMQPError):
            channel, answers = connection.channel(), []
            channel.confirm_delivery(answers.append)
            while left and channel.is_open:
                properties = pika.BasicProperties(message_id=left[0], delivery_mode=2)
                channel.basic_publish("", "orders", left[0], properties)
                while channel.is_open and not answers:
                    time.sleep(0.002)
                if answers and answers.pop().method.NAME == "Basic.Ack":
                    del left[0]
