# Refused with: reached 'south': observed: ['black', 'green']
def move_green(channel):
    channel.queue_bind("north", "shop", "green")
