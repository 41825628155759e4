# Refused with: refused payments too early
def declare_payments(channel):
    arguments = {
        "x-queue-type": "quorum",
        "x-max-length": 10,
        "x-overflow": "reject-publish",
    }
    channel.queue_declare("payments", durable=True, arguments=arguments)
