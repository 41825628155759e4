# Refused with: 'order 3', 'order 4', 'order 5', 'order 6',
def declare_gift_wrap(channel):
    arguments = {"x-overflow": "reject-publish"}
    channel.queue_declare("gift-wrap", durable=True, arguments=arguments)
