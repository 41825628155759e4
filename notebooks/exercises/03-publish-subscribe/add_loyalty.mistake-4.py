# Refused with: has an x-max-length, so it misses orders
def add_loyalty(channel):
    channel.queue_declare("loyalty", durable=True, arguments={"x-max-length": 100})
    channel.queue_bind("loyalty", "orders")
