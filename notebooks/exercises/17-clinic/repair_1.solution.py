def repair_1(shop):
    # The queue was bound with "orders.placed", and the checkout sends "order.placed".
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
