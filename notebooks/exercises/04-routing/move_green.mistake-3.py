# Refused with: black that was already waiting
def move_green(channel):
    channel.queue_bind("north", "shop", "green")
    channel.queue_delete("south")
    channel.queue_declare("south", durable=True)
    channel.queue_bind("south", "shop", "black")
