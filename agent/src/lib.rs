//! The one listener inside a Labyard guest.
