# Refused with: Left in the morgue
def post_mortem(channel):
    findings = {}
    while True:
        method, properties, body = channel.basic_get("morgue")
        if method is None:
            return findings
        first = properties.headers["x-death"][-1]
        findings[body.decode()] = (first["queue"], first["reason"])
