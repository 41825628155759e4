# Refused with: order 5 is garbled). Lost: order 5.
def repair_1(shop):
    def wire(channel):
        channel.exchange_declare("shop", "direct", durable=True)
        channel.queue_declare("failed", durable=True)
        channel.queue_declare("orders", durable=True)
        channel.queue_bind("orders", "shop", "order.placed")

    shop.wire = wire
