def declare_sales(channel):
    channel.exchange_declare("till", "fanout", durable=True)
    channel.queue_declare("sales", durable=True, arguments={"x-queue-type": "stream"})
    channel.queue_bind("sales", "till")
