def declare_payments(channel):
    channel.queue_declare("failed-payments", durable=True)
    arguments = {
        "x-queue-type": "quorum",
        "x-message-ttl": 300,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "failed-payments",
    }
    channel.queue_declare("payments", durable=True, arguments=arguments)
