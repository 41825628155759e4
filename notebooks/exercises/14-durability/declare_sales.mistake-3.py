# Refused with: The type of 'till': observed: 'direct'
def declare_sales(channel):
    channel.exchange_declare("till", "direct", durable=True)
    channel.queue_declare("sales", durable=True, arguments={"x-queue-type": "quorum"})
    channel.queue_bind("sales", "till")
