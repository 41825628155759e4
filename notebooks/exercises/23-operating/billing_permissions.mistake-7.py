# Refused with: bound a queue of its own to 'mail'
def billing_permissions():
    own = "^(invoices|refunds|mail)$"
    return {"configure": "", "write": own, "read": own}
