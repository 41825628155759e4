# Refused with: holds: observed: ['wrap order 8 as a gift']
def tell_warehouse(channel, text):
    channel.basic_publish("", "warehouse", text)
    channel.queue_declare("warehouse", durable=True)
