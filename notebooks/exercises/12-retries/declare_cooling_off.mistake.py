# Refused with: In 'ready': observed: []
def declare_cooling_off(channel):
    channel.queue_declare("ready", durable=True)
    arguments = {"x-message-ttl": 500, "x-dead-letter-exchange": ""}
    channel.queue_declare("cooling-off", durable=True, arguments=arguments)
