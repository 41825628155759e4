# Refused with: has an x-message-ttl, so it drops an order
def add_loyalty(channel):
    channel.queue_declare(
        "loyalty", durable=True, arguments={"x-message-ttl": 3_600_000}
    )
    channel.queue_bind("loyalty", "orders")
