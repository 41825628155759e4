# Refused with: another worker has it
def start_worker(connection, channel, on_book):
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("books", on_book)

    def is_healthy():
        declared = channel.queue_declare("books", passive=True)
        return channel.is_open and declared.method.consumer_count > 0

    return is_healthy
