# Refused with: reached 'world': observed: ['uk', 'fr', 'de',
def declare_shipping(channel):
    channel.exchange_declare("parcels", "topic")
    for queue, keys in {"domestic": "uk", "europe": "fr de", "world": "#"}.items():
        channel.queue_declare(queue, durable=True)
        for key in keys.split():
            channel.queue_bind(queue, "parcels", key)
