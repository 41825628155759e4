# Refused with: Is a `return` missing?
def post_mortem(channel):
    findings = {}
    while True:
        method, properties, body = channel.basic_get("morgue")
        if method is None:
            break
        first = properties.headers["x-death"][-1]
        findings[body.decode()] = (first["queue"], first["reason"])
        channel.basic_ack(method.delivery_tag)
