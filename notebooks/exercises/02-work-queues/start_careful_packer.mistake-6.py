# Refused with: Another packer died holding 'order 1', and yours never packed it
def start_careful_packer(channel, pack):
    def on_order(channel, method, properties, body):
        if not body.startswith(b"cancelled") and not method.redelivered:
            pack(body)
        channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("orders", on_order)
