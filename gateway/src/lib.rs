//! Labyard's HTTP API and terminal relay.
