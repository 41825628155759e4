import threading


def start_packer(channel, pack):
    def work(tag, body):
        pack(body)
        channel.basic_ack(tag)

    def on_order(channel, method, properties, body):
        threading.Thread(target=work, args=(method.delivery_tag, body)).start()

    channel.basic_qos(prefetch_count=2)
    channel.basic_consume("orders", on_order)
