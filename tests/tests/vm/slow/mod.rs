//! Guests with a Persistent disk, whose first boot copies a whole system. Only `make test-slow` runs these.

mod root;
mod tools;
