# Refused with: still sick. Lost: order 1, 2, 3, 4, 5, 6.
def repair_4(shop):
    def wire(channel):
        channel.exchange_declare("shop", "direct", durable=True)
        channel.queue_declare("failed", durable=True)
        arguments = {
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": "failed",
        }
        channel.queue_declare("orders", durable=True, arguments=arguments)
        channel.queue_bind("orders", "shop", "order.placed")

    shop.wire = wire
