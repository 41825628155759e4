def declare_cooling_off(channel):
    channel.exchange_declare("cooled", "fanout", durable=True)
    channel.queue_declare("ready", durable=True)
    channel.queue_bind("ready", "cooled")
    arguments = {
        "x-queue-type": "quorum",
        "x-message-ttl": 500,
        "x-dead-letter-exchange": "cooled",
    }
    channel.queue_declare("cooling-off", durable=True, arguments=arguments)
