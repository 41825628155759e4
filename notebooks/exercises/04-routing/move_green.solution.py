def move_green(channel):
    # Bind first: for a moment an order could go to both, but never to neither.
    channel.queue_bind("north", "shop", "green")
    channel.queue_unbind("south", "shop", "green")
