"""Takes one order after another. Run as: python checkout.py DATABASE"""

import json
import os
import sqlite3
import sys
import time
from uuid import uuid4

import pika

db = sqlite3.connect(sys.argv[1])
db.execute("CREATE TABLE IF NOT EXISTS thanked (order_id TEXT)")


def connect():
    connection = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))
    channel = connection.channel()
    channel.queue_declare("orders", durable=True)
    channel.confirm_delivery()
    return channel


def publish(channel, order):
    properties = pika.BasicProperties(message_id=uuid4().hex, delivery_mode=2)
    channel.basic_publish("", "orders", json.dumps(order), properties)


channel = connect()
while True:
    order = {"id": uuid4().hex, "cents": 2400}
    try:
        publish(channel, order)
    except pika.exceptions.AMQPConnectionError:
        channel = connect()
        publish(channel, order)
    with db:
        db.execute("INSERT INTO thanked VALUES (:id)", order)
    time.sleep(0.05)
