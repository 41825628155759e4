def settle(pending, delivery_tag, multiple):
    first = min(pending) if multiple else delivery_tag
    bodies = []
    for number in range(first, delivery_tag + 1):
        if number in pending:
            bodies.append(pending[number])
            del pending[number]
    return bodies
