# Refused with: no exchange 'warehouse'
def tell_warehouse(channel, text):
    channel.queue_declare("warehouse", durable=True)
    channel.basic_publish("warehouse", "", text)
