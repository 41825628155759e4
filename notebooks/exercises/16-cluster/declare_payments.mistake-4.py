# Refused with: The queue grew to 1,300
def declare_payments(channel):
    arguments = {
        "x-queue-type": "quorum",
        "x-max-length": 10000,
        "x-overflow": "reject-publish",
    }
    channel.queue_declare("payments", durable=True, arguments=arguments)
