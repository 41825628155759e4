"""Charges each order's card. Run as: python payments.py DATABASE"""

import json
import os
import sqlite3
import sys

import pika

db = sqlite3.connect(sys.argv[1])
db.execute("CREATE TABLE IF NOT EXISTS charges (order_id TEXT, cents INTEGER)")


def is_charged(order):
    return db.execute("SELECT 1 FROM charges WHERE order_id = :id", order).fetchone()


def on_order(channel, method, properties, body):
    try:
        order = json.loads(body)
    except ValueError:
        channel.basic_reject(method.delivery_tag)
        return
    if not (method.redelivered and is_charged(order)):
        with db:
            db.execute("INSERT INTO charges VALUES (:id, :cents)", order)
    channel.basic_ack(method.delivery_tag)


connection = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))
channel = connection.channel()
channel.basic_qos(prefetch_count=10)
channel.basic_consume("payments", on_order)
channel.start_consuming()
