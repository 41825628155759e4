# Refused with: before on_message had finished
def start_service(connection, on_message):
    def ack_then_work(channel, method, properties, body):
        channel.basic_ack(method.delivery_tag)
        on_message(channel, method, properties, body)

    for queue, prefetch in ("videos", 1), ("emails", 50):
        channel = connection.channel()
        channel.basic_qos(prefetch_count=prefetch)
        channel.basic_consume(queue, ack_then_work)
