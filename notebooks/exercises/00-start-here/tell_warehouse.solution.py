def tell_warehouse(channel, text):
    channel.queue_declare("warehouse", durable=True)
    channel.basic_publish(exchange="", routing_key="warehouse", body=text)
