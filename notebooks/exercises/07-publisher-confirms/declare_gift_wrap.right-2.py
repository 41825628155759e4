def declare_gift_wrap(channel):
    # This mode nacks too, and would also pass a refused order on (lesson 11).
    arguments = {
        "x-queue-type": "classic",
        "x-max-length": 5,
        "x-overflow": "reject-publish-dlx",
    }
    channel.queue_declare("gift-wrap", durable=True, arguments=arguments)
