# Refused with: After the restart: observed: []
def send_durably(channel, bodies):
    channel.queue_declare("orders", durable=True)
    for body in bodies:
        channel.basic_publish("", "orders", body)
