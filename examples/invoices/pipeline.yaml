pipeline: invoices
inputs:
  - { id: invoice, writes: invoice.sent, key: invoice, time: date }
  - { id: payment, writes: payment.received, key: invoice, time: date }
knots:
  - id: covered
    strategy: deterministic
    wind:
      collect:
        - { as: due, match: invoice.sent, field: cents }
        - { as: paid, match: payment.received, field: cents, reduce: sum, distinct: id }
      expire: { after: 30d, writes: invoice.overdue }
    condition: paid >= due
descriptors:
  - { id: announce, on: covered, action: emit, writes: invoice.paid }
closes: [invoice.paid, invoice.overdue]
