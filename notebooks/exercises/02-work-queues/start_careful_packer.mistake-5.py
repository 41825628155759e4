# Refused with: It was back in the queue
def start_careful_packer(channel, pack):
    def on_order(channel, method, properties, body):
        if body.startswith(b"cancelled"):
            channel.basic_reject(method.delivery_tag)
            return
        pack(body)
        channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("orders", on_order)
