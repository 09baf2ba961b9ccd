title: Detect drift and decide
steps:
  - {id: baseline, title: Build the baseline, timeout: 2m}
  - {id: friday, title: A fix on Friday night, timeout: 2m}
  - {id: monday, title: What Monday would wipe, timeout: 2m}
  - {id: absorb, title: Absorb a change, timeout: 2m}
  - {id: revert, title: Revert a change, timeout: 2m}
  - {id: exclude, title: Exclude a change, timeout: 2m}
  - {id: detect, title: Write a daily detector, timeout: 3m}
