title: Look after the state
description: Recover a lost state, respect a lock, and protect what must not be deleted.
requires: [OpenTofu]
files:
  - {from: cloud, to: /usr/local/bin/cloud, mode: "0755"}
  - {from: projects.sh, to: /usr/local/lib/iac-state/projects.sh}
steps:
  - {id: views, title: "Code, state and reality"}
  - {id: restore, title: Restore a lost state, points: 2, timeout: 2m}
  - {id: import, title: Recover without a backup, points: 2, timeout: 2m}
  - {id: duplicates, title: Clean up after a blind apply, optional: true, timeout: 2m}
  - {id: lock, title: Somebody has the lock, points: 2, timeout: 2m}
  - {id: protect, title: Protect the database, timeout: 2m}
  - id: limits
    title: What protection does not cover
    quiz:
      choices:
        - "`tofu destroy`"
        - Removing the whole `resource` block from `main.tf`, and then `tofu apply`
        - "`tofu apply -replace=terraform_data.db`"
        - "`cloud delete`, with the database's ID"
        - "`tofu state rm terraform_data.db`"
      answer: [2, 4]
      tries: 3
