def start_worker(connection, channel, on_book):
    channel.add_on_cancel_callback(lambda frame: connection.close())
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("books", on_book)
    return lambda: not channel.is_closed
