# Refused with: has 'max-length' set to 1000
def declare_shipping(channel):
    channel.exchange_declare("shipping", "topic", durable=True)
    for kind in ("parcel", "pallet"):
        queue, failed = f"{kind}s", f"failed-{kind}s"
        channel.exchange_declare(failed, "fanout", durable=True)
        channel.queue_declare(failed, durable=True, arguments={"x-max-length": 1000})
        channel.queue_bind(failed, failed)
        arguments = {"x-max-length": 3, "x-dead-letter-exchange": failed}
        channel.queue_declare(queue, durable=True, arguments=arguments)
        channel.queue_bind(queue, "shipping", f"{kind}.#")
