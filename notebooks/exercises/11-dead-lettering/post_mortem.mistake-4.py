# Refused with: 'garbled order': ('wait', 'expired')
def post_mortem(channel):
    findings = {}
    while True:
        method, properties, body = channel.basic_get("morgue")
        if method is None:
            return findings
        first = properties.headers["x-death"][:2][-1]
        findings[body.decode()] = (first["queue"], first["reason"])
        channel.basic_ack(method.delivery_tag)
