# Refused with: 'old price': ('offers', 'expired')
def post_mortem(channel):
    findings = {}
    while (message := channel.basic_get("morgue", auto_ack=True))[0]:
        death = message[1].headers["x-death"][0]
        findings[message[2].decode()] = (death["queue"], death["reason"])
    return findings
