# Refused with: given 'order 1', and the broker never heard
def start_packer(channel, pack):
    def on_order(channel, method, properties, body):
        pack(body)

    channel.basic_qos(prefetch_count=2)
    channel.basic_consume("orders", on_order)
