# Refused with: multiple=True) returned:
def settle(pending, delivery_tag, multiple):
    return [pending.pop(delivery_tag)]
