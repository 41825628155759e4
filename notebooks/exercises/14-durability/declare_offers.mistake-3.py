# Refused with: time to live, in ms: observed: 1000
def declare_offers(channel):
    arguments = {
        "x-queue-type": "quorum",
        "x-message-ttl": 1000,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "expired",
        "x-dead-letter-strategy": "at-least-once",
        "x-overflow": "reject-publish",
    }
    channel.queue_declare("offers", durable=True, arguments=arguments)
