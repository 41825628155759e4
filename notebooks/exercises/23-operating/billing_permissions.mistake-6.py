# Refused with: is not a regular expression
def billing_permissions():
    return {"configure": "", "write": "*mail", "read": "^(invoices|refunds)$"}
