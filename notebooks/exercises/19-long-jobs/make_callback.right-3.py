import functools
from concurrent.futures import ThreadPoolExecutor


def make_callback(connection, render):
    pool = ThreadPoolExecutor(1)

    def on_book(channel, method, properties, body):
        ack = functools.partial(channel.basic_ack, method.delivery_tag)
        job = pool.submit(render, body)
        job.add_done_callback(lambda _: connection.add_callback_threadsafe(ack))

    return on_book
