def declare_gift_wrap(channel):
    arguments = {"x-max-length": 5, "x-overflow": "reject-publish"}
    channel.queue_declare("gift-wrap", durable=True, arguments=arguments)
