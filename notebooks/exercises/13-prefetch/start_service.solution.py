def start_service(connection, on_message):
    def work_then_ack(channel, method, properties, body):
        on_message(channel, method, properties, body)
        channel.basic_ack(method.delivery_tag)

    for queue, prefetch in ("videos", 1), ("emails", 50):
        channel = connection.channel()
        channel.basic_qos(prefetch_count=prefetch)
        channel.basic_consume(queue, work_then_ack)
