# Refused with: green that came in just after your queue_unbind
def move_green(channel):
    channel.queue_unbind("south", "shop", "green")
    channel.queue_bind("north", "shop", "green")
