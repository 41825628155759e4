# Refused with: 'eu.order.paid.card' did not reach 'fulfilment'
def declare_subscribers(channel):
    patterns = {
        "eu-audit": "eu.#",
        "fulfilment": "*.order.paid",
        "refunds": "*.refund.#",
    }
    for queue, pattern in patterns.items():
        channel.queue_declare(queue, durable=True)
        channel.queue_bind(queue, "events", pattern)
