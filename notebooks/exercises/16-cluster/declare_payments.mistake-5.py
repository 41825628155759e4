# Refused with: a quorum queue on 2 of the 3 nodes
def declare_payments(channel):
    arguments = {
        "x-queue-type": "quorum",
        "x-quorum-initial-group-size": 2,
        "x-max-length": 1000,
        "x-overflow": "reject-publish",
    }
    channel.queue_declare("payments", durable=True, arguments=arguments)
