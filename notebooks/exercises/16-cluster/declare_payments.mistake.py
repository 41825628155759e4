# Refused with: a classic queue on 1 of the 3 nodes
def declare_payments(channel):
    arguments = {"x-max-length": 1000, "x-overflow": "reject-publish"}
    channel.queue_declare("payments", durable=True, arguments=arguments)
