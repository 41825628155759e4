# Refused with: after the kill, confirmed: observed: 0
def declare_payments(channel):
    arguments = {"x-max-length": 1000, "x-overflow": "reject-publish"}
    channel.queue_declare("payments", durable=True, arguments=arguments)
