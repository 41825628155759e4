# Refused with: the queue holds: observed: ['order 4',
def declare_gift_wrap(channel):
    channel.queue_declare("gift-wrap", durable=True, arguments={"x-max-length": 5})
