# Refused with: routed and confirmed: observed: 0
def declare_sales(channel):
    channel.exchange_declare("till", "fanout", durable=True)
    channel.queue_declare("sales", durable=True, arguments={"x-queue-type": "quorum"})
