//! A one-machine cluster for trying, authoring and testing labs.
