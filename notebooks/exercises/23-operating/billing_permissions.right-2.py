def billing_permissions():
    return {"configure": "^$", "write": "^mail$", "read": "^invoices$|^refunds$"}
