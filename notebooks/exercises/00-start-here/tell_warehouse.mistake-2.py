# Refused with: durable=True or exclusive=True. at line 3, in tell_warehouse
def tell_warehouse(channel, text):
    channel.queue_declare("warehouse")
    channel.basic_publish("", "warehouse", text)
