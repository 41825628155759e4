# Refused with: could delete: observed: ['invoices', 'refunds']
def billing_permissions():
    return {
        "configure": "^(invoices|refunds)$",
        "write": "^mail$",
        "read": "^(invoices|refunds)$",
    }
