# Refused with: A length limit on 'cooling-off' pushed an order out
def declare_cooling_off(channel):
    arguments = {
        "x-max-length": 1,
        "x-message-ttl": 500,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "ready",
    }
    channel.queue_declare("ready", durable=True)
    channel.queue_declare("cooling-off", durable=True, arguments=arguments)
