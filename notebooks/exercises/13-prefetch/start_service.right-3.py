def start_service(connection, on_message):
    for queue, prefetch in ("videos", 1), ("emails", 50):
        channel = connection.channel()
        channel.basic_qos(prefetch_count=prefetch)
        channel.basic_consume(queue, on_message)
