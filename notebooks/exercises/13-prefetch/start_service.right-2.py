def start_service(connection, on_message):
    def work_then_ack(channel, method, properties, body):
        on_message(channel, method, properties, body)
        channel.basic_ack(method.delivery_tag)

    channel = connection.channel()
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("videos", work_then_ack)
    channel.basic_qos(prefetch_count=50)
    channel.basic_consume("emails", work_then_ack)
