def repair_1(shop):
    def wire(channel):
        channel.exchange_declare("shop", "direct", durable=True)
        channel.queue_declare("failed", durable=True)
        channel.exchange_declare("rejects", "fanout", durable=True)
        channel.queue_bind("failed", "rejects")
        arguments = {"x-dead-letter-exchange": "rejects"}
        channel.queue_declare("orders", durable=True, arguments=arguments)
        channel.queue_bind("orders", "shop", "order.placed")

    shop.wire = wire
