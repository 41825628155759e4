def move_green(channel):
    channel.queue_bind("north", "shop", "green")
