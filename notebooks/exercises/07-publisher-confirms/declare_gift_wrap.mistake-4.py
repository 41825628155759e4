# Refused with: Once your connection had closed
def declare_gift_wrap(channel):
    limit = {"x-max-length": 5, "x-overflow": "reject-publish"}
    channel.queue_declare("gift-wrap", exclusive=True, arguments=limit)
