# Refused with: After the restart: observed: []
def declare_sales(channel):
    channel.exchange_declare("till", "fanout", durable=True)
    channel.queue_declare("sales", durable=True)
    channel.queue_bind("sales", "till")
