# Refused with: With the key order.cancelled
def repair_1(shop):
    def wire(channel):
        channel.exchange_declare("shop", "fanout", durable=True)
        channel.queue_declare("failed", durable=True)
        arguments = {
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": "failed",
        }
        channel.queue_declare("orders", durable=True, arguments=arguments)
        channel.queue_bind("orders", "shop", "order.placed")

    shop.wire = wire
