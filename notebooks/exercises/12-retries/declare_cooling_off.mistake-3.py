# Refused with: back for 50 ms
def declare_cooling_off(channel):
    channel.queue_declare("ready", durable=True)
    arguments = {
        "x-message-ttl": 50,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "ready",
    }
    channel.queue_declare("cooling-off", durable=True, arguments=arguments)
