import threading


def make_callback(connection, render):
    def on_book(channel, method, properties, body):
        thread = threading.Thread(target=render, args=(body,))
        thread.start()
        while thread.is_alive():
            connection.process_data_events(time_limit=0.1)
        channel.basic_ack(method.delivery_tag)

    return on_book
