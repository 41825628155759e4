# Refused with: You called process_data_events on another thread
import threading


def make_callback(connection, render):
    def on_book(channel, method, properties, body):
        done = threading.Event()

        def keep_alive():
            while not done.wait(0.2):
                connection.process_data_events()

        threading.Thread(target=keep_alive).start()
        render(body)
        done.set()
        channel.basic_ack(method.delivery_tag)

    return on_book
