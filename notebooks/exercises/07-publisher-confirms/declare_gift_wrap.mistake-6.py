# Refused with: With x-message-ttl, it drops
def declare_gift_wrap(channel):
    arguments = {"x-max-length": 5, "x-overflow": "reject-publish"}
    arguments["x-message-ttl"] = 600_000
    channel.queue_declare("gift-wrap", durable=True, arguments=arguments)
