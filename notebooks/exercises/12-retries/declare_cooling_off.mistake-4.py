# Refused with: back for ever
def declare_cooling_off(channel):
    channel.queue_declare("ready", durable=True)
    arguments = {
        "message-ttl": 500,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "ready",
    }
    channel.queue_declare("cooling-off", durable=True, arguments=arguments)
