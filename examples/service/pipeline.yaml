pipeline: fulfilment
title: Take payment for an order and ship it, or cancel it after 15 minutes

inputs:
  - { id: order, writes: order.placed, field: order }
  - { id: card, writes: card.given, field: card }
  - { id: approval, writes: order.approved, field: approval }

knots:
  # Webhooks come in any order, and `distinct` passes over those that come again.
  - id: payable
    strategy: deterministic
    wind:
      collect:
        - { as: cents, match: order.placed, field: order.cents, reduce: first, distinct: order.id }
        - { as: card, match: card.given, field: card.token, distinct: card.id }
      reset: never
    condition: cents != null && card != null

  # An episode is ready or expired, never both. Money moves only after this is ready, so no cancelled order is paid.
  - id: secured
    strategy: deterministic
    wind:
      collect:
        - { as: cents, match: order.placed, field: order.cents, reduce: first }
        - { as: hold, match: card.authorised, field: result.hold }
        - { as: approver, match: order.approved, field: approval.by }
      reset: never
      report: edge
      expire: { after: 15m, writes: order.cancelled }
    condition: cents != null && hold != null && (cents < 50000 || approver != null)

  - id: paid
    strategy: deterministic
    wind:
      collect:
        - { as: receipt, match: order.paid, field: result.receipt }
    condition: receipt != null

descriptors:
  # After a declined card, the next one is tried.
  - id: authorise
    on: payable
    on_as: order
    action: operator
    fires: until_success
    service: { instruction: authorise, emit: { writes: card.authorised } }

  - id: capture
    on: secured
    on_as: order
    action: operator
    service: { instruction: capture, emit: { writes: order.paid } }

  - id: ship
    on: paid
    on_as: payment
    action: operator
    service: { instruction: ship, emit: { writes: order.shipped } }

closes: [order.shipped, order.cancelled]
