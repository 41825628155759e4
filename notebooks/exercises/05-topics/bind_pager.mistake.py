# Refused with: reached 'pager': observed: ['pay.error']
def bind_pager(channel):
    channel.queue_bind("pager", "logs", "*.error")
    channel.queue_bind("pager", "logs", "*.critical")
