title: Idempotence and convergence
steps:
  - {id: imperative, title: Do it with a script}
  - {id: declarative, title: Declare it instead, timeout: 2m}
  - {id: remove, title: Remove carol, timeout: 2m}
  - {id: strays, title: Find what the tool cannot see, timeout: 2m}
  - {id: count, title: Addresses by position, timeout: 2m}
  - {id: for-each, title: Addresses by key, timeout: 2m}
  - {id: moved, title: Migrate without rebuilding, timeout: 2m}
  - {id: converge, title: Check for convergence, timeout: 3m}
