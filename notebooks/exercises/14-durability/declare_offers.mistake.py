# Refused with: ran out in your quorum queue
def declare_offers(channel):
    arguments = {
        "x-queue-type": "quorum",
        "x-message-ttl": 100,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "expired",
        "x-dead-letter-strategy": "at-least-once",
    }
    channel.queue_declare("offers", durable=True, arguments=arguments)
