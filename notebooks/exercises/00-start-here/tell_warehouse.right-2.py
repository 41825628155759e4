def tell_warehouse(channel, text):
    queue = channel.queue_declare(queue="warehouse", durable=True).method.queue
    channel.basic_publish("", queue, text.encode())
