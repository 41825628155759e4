# Refused with: True for a node that is cut off
def is_healthy(channel):
    channel.basic_publish("", "probe", "are you there?")
    return channel.is_open
