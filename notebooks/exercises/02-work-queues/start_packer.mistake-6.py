# Refused with: pack() raised an exception on 'order 1', and that order is lost
def start_packer(channel, pack):
    def on_order(channel, method, properties, body):
        try:
            pack(body)
        finally:
            channel.basic_ack(method.delivery_tag)

    channel.basic_qos(prefetch_count=2)
    channel.basic_consume("orders", on_order)
