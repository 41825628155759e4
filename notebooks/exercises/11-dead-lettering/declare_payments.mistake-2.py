# Refused with: wait for 3 ms
def declare_payments(channel):
    channel.exchange_declare("dead-payments", "fanout", durable=True)
    channel.queue_declare("failed-payments", durable=True)
    channel.queue_bind("failed-payments", "dead-payments")
    arguments = {"x-dead-letter-exchange": "dead-payments", "x-message-ttl": 3}
    channel.queue_declare("payments", durable=True, arguments=arguments)
