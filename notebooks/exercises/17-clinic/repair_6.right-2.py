def repair_6(shop):
    # A quorum queue dead-letters what keeps coming back.
    def wire(channel):
        channel.exchange_declare("shop", "direct", durable=True)
        channel.queue_declare("failed", durable=True)
        arguments = {
            "x-queue-type": "quorum",
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": "failed",
            "x-delivery-limit": 3,
        }
        channel.queue_declare("orders", durable=True, arguments=arguments)
        channel.queue_bind("orders", "shop", "order.placed")

    shop.wire = wire
