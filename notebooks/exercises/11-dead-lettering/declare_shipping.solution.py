def declare_shipping(channel):
    channel.exchange_declare("shipping", "topic", durable=True)
    channel.exchange_declare("shipping.dead", "direct", durable=True)
    for kind in ("parcel", "pallet"):
        queue, failed = f"{kind}s", f"failed-{kind}s"
        arguments = {
            "x-max-length": 3,
            "x-dead-letter-exchange": "shipping.dead",
            # Jobs come under many keys, so give every dead letter the same one.
            "x-dead-letter-routing-key": failed,
        }
        channel.queue_declare(queue, durable=True, arguments=arguments)
        channel.queue_bind(queue, "shipping", f"{kind}.#")
        channel.queue_declare(failed, durable=True)  # No limit here.
        channel.queue_bind(failed, "shipping.dead", failed)
