import threading


def make_callback(connection, render):
    def on_book(channel, method, properties, body):
        def ack():
            channel.basic_ack(method.delivery_tag)

        def job():
            render(body)
            connection.add_callback_threadsafe(ack)

        threading.Thread(target=job).start()

    return on_book
