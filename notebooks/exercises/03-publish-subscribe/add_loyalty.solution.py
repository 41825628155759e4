def add_loyalty(channel):
    channel.queue_declare("loyalty", durable=True)
    channel.queue_bind("loyalty", "orders")
