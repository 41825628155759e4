# Refused with: deleted when the first night's consumer left
def add_loyalty(channel):
    channel.queue_declare("loyalty", durable=True, auto_delete=True)
    channel.queue_bind("loyalty", "orders")
