# Refused with: pending holds:
def settle(pending, delivery_tag, multiple):
    covered = [n for n in pending if n <= delivery_tag] if multiple else [delivery_tag]
    return [pending[number] for number in covered]
