def bind_pager(channel):
    for level in ("error", "critical"):
        channel.queue_bind("pager", "logs", level)
        channel.queue_bind("pager", "logs", f"*.#.{level}")
