# Refused with: A crash inside pack() would lose an order
def start_careful_packer(channel, pack):
    def on_order(channel, method, properties, body):
        channel.basic_ack(method.delivery_tag)
        if not body.startswith(b"cancelled"):
            pack(body)

    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("orders", on_order)
