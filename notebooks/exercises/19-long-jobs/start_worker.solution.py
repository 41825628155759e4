def start_worker(connection, channel, on_book):
    cancels = []
    channel.add_on_cancel_callback(cancels.append)
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("books", on_book)

    def is_healthy():
        return channel.is_open and not cancels

    return is_healthy
