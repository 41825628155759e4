# Refused with: another worker has it. is_healthy() gave: observed: True
def start_worker(connection, channel, on_book):
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("books", on_book)

    def is_healthy():
        return channel.is_open

    return is_healthy
