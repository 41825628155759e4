# Refused with: after one was rejected: observed: 0
def declare_payments(channel):
    channel.exchange_declare("dead-payments", "direct", durable=True)
    channel.queue_declare("failed-payments", durable=True)
    channel.queue_bind("failed-payments", "dead-payments", "failed")
    arguments = {"x-dead-letter-exchange": "dead-payments", "x-message-ttl": 300}
    channel.queue_declare("payments", durable=True, arguments=arguments)
