# Refused with: 'invoices.eu', 'old-invoices', 'refunds.eu', 'old-refunds']
def billing_permissions():
    return {"configure": "", "write": "^mail$", "read": "invoices|refunds"}
