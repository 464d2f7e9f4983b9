# Version 0.1 made run.jsonl from this, when a dot in a field was only part of a name.
pipeline: dotted
inputs: [{ id: order, writes: order }]
knots:
  - id: known
    strategy: deterministic
    wind:
      collect:
        - { as: order, match: order, where: [{ field: value.total, not_equals: 1 }] }
        - { as: order.total, match: order, field: value.total }
    condition: order != null && order.total == null
