# Refused with: reached 'world': observed: []
def declare_shipping(channel):
    channel.exchange_declare("parcels", "direct")
    for queue, key in [
        ("domestic", "uk"),
        ("europe", "fr"),
        ("europe", "de"),
        ("world", "*"),
    ]:
        channel.queue_declare(queue, durable=True)
        channel.queue_bind(queue, "parcels", key)
