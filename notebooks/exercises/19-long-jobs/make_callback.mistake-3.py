# Refused with: on another thread than the connection's
import threading


def make_callback(connection, render):
    def on_book(channel, method, properties, body):
        def job():
            render(body)
            channel.basic_ack(method.delivery_tag)

        threading.Thread(target=job).start()

    return on_book
