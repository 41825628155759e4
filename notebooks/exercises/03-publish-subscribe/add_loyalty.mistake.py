# Refused with: There is no queue named 'loyalty'
def add_loyalty(channel):
    channel.queue_declare("loyalty", exclusive=True)
    channel.queue_bind("loyalty", "orders")
