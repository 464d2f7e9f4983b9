pipeline: flights.late
title: Flights that arrived more than two hours late
inputs:
  - { id: scheduled, writes: flight.scheduled }
  - { id: departed, writes: flight.departed }
  - { id: arrived, writes: flight.arrived }
knots:
  - id: late
    strategy: deterministic
    wind:
      collect:
        - { as: carrier, match: flight.scheduled, field: carrier }
        - { as: delay, match: flight.arrived, field: delay }
    condition: carrier != null && delay > 120
descriptors:
  - { id: publish, on: late, action: emit, writes: flight.late }
closes: [flight.arrived]
