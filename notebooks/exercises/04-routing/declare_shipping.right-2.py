def declare_shipping(channel):
    routes = {"domestic": "parcels", "europe": "abroad", "world": "far"}
    channel.exchange_declare("far", "topic")
    for name, fallback in ("abroad", "far"), ("parcels", "abroad"):
        channel.exchange_declare(name, arguments={"alternate-exchange": fallback})
    for queue, keys in {"domestic": "uk", "europe": "fr de", "world": "#"}.items():
        channel.queue_declare(queue, durable=True)
        for key in keys.split():
            channel.queue_bind(queue, routes[queue], key)
