# Refused with: Orders left for the warehouse: observed: 0
def start_screen(channel, show):
    channel.basic_consume("warehouse", lambda *each: show(each[3]), auto_ack=True)
