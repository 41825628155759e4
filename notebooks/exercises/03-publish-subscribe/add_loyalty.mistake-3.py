# Refused with: Waiting in 'loyalty' by nightfall: observed: []
def add_loyalty(channel):
    channel.queue_declare("loyalty", durable=True)
