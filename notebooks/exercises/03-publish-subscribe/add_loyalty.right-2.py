def add_loyalty(channel):
    channel.exchange_declare("night", "fanout", durable=True)
    channel.exchange_bind(destination="night", source="orders")
    channel.queue_declare("loyalty", durable=True, arguments={"x-queue-type": "quorum"})
    channel.queue_bind("loyalty", "night")
