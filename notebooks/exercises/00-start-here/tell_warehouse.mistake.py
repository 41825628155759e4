# Refused with: holds: observed: ['pack order 8']
def tell_warehouse(channel, text):
    channel.basic_publish("", "warehouse", text)
    channel.queue_declare("warehouse", durable=True)
