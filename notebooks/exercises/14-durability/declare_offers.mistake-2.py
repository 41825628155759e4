# Refused with: ran out in your classic queue
def declare_offers(channel):
    arguments = {
        "x-message-ttl": 100,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "expired",
        "x-overflow": "reject-publish",
    }
    channel.queue_declare("offers", durable=True, arguments=arguments)
