def declare_payments(channel):
    limit = {"max-length": 1000, "overflow": "reject-publish"}
    lab.set_policy("limit", "^payments$", limit)
    arguments = {"x-queue-type": "quorum"}
    channel.queue_declare("payments", durable=True, arguments=arguments)
