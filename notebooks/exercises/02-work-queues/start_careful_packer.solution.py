def start_careful_packer(channel, pack):
    def on_order(channel, method, properties, body):
        if not body.startswith(b"cancelled"):
            pack(body)
        # A skipped order needs its ack too, or it holds the one prefetch slot for ever.
        channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("orders", on_order)
