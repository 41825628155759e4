# Refused with: KeyError: 4
def settle(pending, delivery_tag, multiple):
    first = min(pending) if multiple else delivery_tag
    return [pending.pop(number) for number in range(first, delivery_tag + 1)]
