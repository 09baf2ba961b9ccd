//! Labyard's resource types, defaults, validation and status transitions.
