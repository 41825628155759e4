# Refused with: went away with your connection
def add_loyalty(channel):
    channel.queue_declare("loyalty", exclusive=True)
    channel.queue_bind("loyalty", "orders")
