title: Build a plan from scratch
requires: [Docker]
steps:
  - {id: declare, title: Declare what should run}
  - {id: parse, title: Parse the declaration}
  - {id: observe, title: Observe what does run, timeout: 2m}
  - {id: compare, title: Compare the two, timeout: 2m}
  - {id: apply, title: Apply the plan, timeout: 2m}
  - {id: replan, title: Plan again}
  - {id: drift, title: Cause drift}
  - {id: heal, title: Heal it}
