def post_mortem(channel):
    findings = {}
    for _, properties, body in lab.take("morgue"):
        headers = properties.headers
        first = [headers["x-first-death-queue"], headers["x-first-death-reason"]]
        findings[body.decode()] = first
    return findings
