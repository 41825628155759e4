# Refused with: held at once: observed: 6
def start_packer(channel, pack):
    def on_order(channel, method, properties, body):
        pack(body)
        channel.basic_ack(method.delivery_tag)

    channel.basic_consume("orders", on_order)
    channel.basic_qos(prefetch_count=2)
