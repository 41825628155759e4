# Refused with: 'order.pay.error' did not reach
def bind_pager(channel):
    channel.queue_bind("pager", "logs", "*.error")
    channel.queue_bind("pager", "logs", "*.critical")
