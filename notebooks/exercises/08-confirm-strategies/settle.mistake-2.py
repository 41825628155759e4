# Refused with: settle(pending, 4, multiple=False) returned:
def settle(pending, delivery_tag, multiple):
    return [pending.pop(number) for number in list(pending) if number <= delivery_tag]
