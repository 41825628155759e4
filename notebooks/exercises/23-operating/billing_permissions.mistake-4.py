# Refused with: through the default exchange
def billing_permissions():
    return {
        "configure": "",
        "write": r"^(mail|amq\.default)$",
        "read": "^(invoices|refunds)$",
    }
