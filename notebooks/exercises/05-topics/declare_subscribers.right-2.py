def declare_subscribers(channel):
    stems = {
        "eu-audit": "eu.*.*",
        "fulfilment": "*.order.paid",
        "refunds": "*.refund.*",
    }
    for queue, stem in stems.items():
        channel.queue_declare(queue, durable=True)
        channel.queue_bind(queue, "events", stem)
        channel.queue_bind(queue, "events", f"{stem}.*.#")
