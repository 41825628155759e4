# Refused with: given 'cancelled 1', and the broker never heard
def start_careful_packer(channel, pack):
    def on_order(channel, method, properties, body):
        if body.startswith(b"cancelled"):
            return
        pack(body)
        channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=100)
    channel.basic_consume("orders", on_order)
