# Refused with: and dropped 300 of them
def declare_payments(channel):
    arguments = {"x-queue-type": "quorum", "x-max-length": 1000}
    channel.queue_declare("payments", durable=True, arguments=arguments)
