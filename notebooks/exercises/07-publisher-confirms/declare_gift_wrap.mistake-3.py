# Refused with: went away when its consumer left
def declare_gift_wrap(channel):
    limit = {"x-max-length": 5, "x-overflow": "reject-publish"}
    channel.queue_declare("gift-wrap", durable=True, auto_delete=True, arguments=limit)
