//! Guests that take long, such as those whose first boot copies a system to a Persistent disk. Only `make test-slow` runs these.

mod ansible;
mod kubernetes;
mod lab_test;
mod root;
mod tools;
