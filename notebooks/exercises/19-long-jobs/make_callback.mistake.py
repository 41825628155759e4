# Refused with: Your heartbeats stopped
import threading


def make_callback(connection, render):
    def on_book(channel, method, properties, body):
        thread = threading.Thread(target=render, args=(body,))
        thread.start()
        thread.join()
        channel.basic_ack(method.delivery_tag)

    return on_book
