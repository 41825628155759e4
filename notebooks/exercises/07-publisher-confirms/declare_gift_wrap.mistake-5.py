# Refused with: The queue is not classic
def declare_gift_wrap(channel):
    limit = {"x-max-length": 4, "x-overflow": "reject-publish"}
    arguments = {"x-queue-type": "quorum", **limit}
    channel.queue_declare("gift-wrap", durable=True, arguments=arguments)
