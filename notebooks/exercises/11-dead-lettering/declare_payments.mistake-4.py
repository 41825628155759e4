# Refused with: expires from 'failed-payments' too
def declare_payments(channel):
    arguments = {"x-dead-letter-exchange": "dead-payments", "x-message-ttl": 300}
    channel.exchange_declare("dead-payments", "fanout", durable=True)
    for queue in ("payments", "failed-payments"):
        channel.queue_declare(queue, durable=True, arguments=arguments)
    channel.queue_bind("failed-payments", "dead-payments")
