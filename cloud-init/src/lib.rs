//! Provisioning stages and the user-data that runs them.
