def declare_offers(channel):
    policy = {
        "message-ttl": 100,
        "dead-letter-exchange": "",
        "dead-letter-routing-key": "expired",
        "dead-letter-strategy": "at-least-once",
        "overflow": "reject-publish",
    }
    lab.set_policy("offers", "^offers$", policy)
    channel.queue_declare("offers", durable=True, arguments={"x-queue-type": "quorum"})
