# Refused with: has 'expires' set to 86400000
def declare_shipping(channel):
    channel.exchange_declare("shipping", "topic", durable=True)
    channel.exchange_declare("shipping.dead", "topic", durable=True)
    arguments = {"x-max-length": 3, "x-dead-letter-exchange": "shipping.dead"}
    for kind in ("parcel", "pallet"):
        queue, failed = f"{kind}s", f"failed-{kind}s"
        channel.queue_declare(queue, durable=True, arguments=arguments)
        channel.queue_bind(queue, "shipping", f"{kind}.#")
        channel.queue_declare(failed, durable=True, arguments={"x-expires": 86_400_000})
        for key in f"{kind}.#", queue:
            channel.queue_bind(failed, "shipping.dead", key)
