# Refused with: 'pay.critical.resolved' reached 'pager'
def bind_pager(channel):
    channel.queue_bind("pager", "logs", "#.error")
    channel.queue_bind("pager", "logs", "#.critical.#")
