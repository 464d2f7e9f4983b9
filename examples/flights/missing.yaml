pipeline: flights.missing
title: Flights that did not arrive within a day
inputs:
  - { id: scheduled, writes: flight.scheduled }
  - { id: departed, writes: flight.departed }
  - { id: arrived, writes: flight.arrived }
knots:
  - id: landed
    strategy: deterministic
    wind:
      collect:
        - { as: carrier, match: flight.scheduled, field: carrier }
        - { as: delay, match: flight.arrived, field: delay }
      expire: { after: 1d, writes: flight.missing }
    condition: delay != null
closes: [flight.arrived, flight.missing]
