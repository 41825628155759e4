# Refused with: 'invoices.eu', 'old-refunds']
def billing_permissions():
    return {"configure": "", "write": "^mail$", "read": "^invoices|refunds$"}
