# Refused with: two screens showed: observed: [15, 15]
def start_screen(channel, show):
    channel.queue_declare("screen", durable=True, auto_delete=True)
    channel.queue_bind("screen", "orders")
    channel.basic_consume("screen", lambda *delivery: show(delivery[3]), auto_ack=True)
