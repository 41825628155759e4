def start_packer(channel, pack):
    def on_order(channel, method, properties, body):
        try:
            pack(body)
        except Exception:
            channel.basic_nack(method.delivery_tag, requeue=True)
        else:
            channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=2)
    channel.basic_consume("orders", on_order)
