# Refused with: could publish to: observed: ['mail', 'mail.bulk', 'voicemail']
def billing_permissions():
    return {"configure": "", "write": "mail", "read": "^(invoices|refunds)$"}
