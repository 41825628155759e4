# Refused with: the broker had already forgotten one
def start_careful_packer(channel, pack):
    def on_order(channel, method, properties, body):
        if not body.startswith(b"cancelled"):
            pack(body)

    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("orders", on_order, auto_ack=True)
