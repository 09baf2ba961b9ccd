//! The one place that writes YAML, and the limits on YAML that is read.
//!
//! kubectl and cloud-init read YAML 1.1, where a bare `no` is a boolean and `1:30` a number.
//! `serde_yaml` leaves those unquoted, so it is only ever used for reading.

mod size;

use serde::Serialize;
pub use size::{Budget, TooLarge, check_size};

#[derive(Debug, thiserror::Error)]
#[error("cannot write YAML: {0}")]
pub struct Error(String);

/// One YAML document that YAML 1.1 and 1.2 readers take the same way.
pub fn to_string<T: Serialize>(value: &T) -> Result<String, Error> {
    serde_saphyr::to_string(value).map_err(|error| Error(error.to_string()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn strings_that_yaml_1_1_would_retype_are_quoted() {
        let traps = "0644 1e3 ~ true yes no on off y n 1:30 52:54:00:12:34:56 2026-01-01 = 1_000 <<";
        for text in traps.split(' ') {
            let written = to_string(&BTreeMap::from([("user", text)])).unwrap();
            assert!(written.starts_with("user: \"") || written.starts_with("user: '"), "{written}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_reads_back_unchanged(text in "(\\PC|[ \t\r\n#:'\"-]){0,200}") {
            let value = BTreeMap::from([("text".to_owned(), text)]);
            let read: BTreeMap<String, String> = serde_yaml::from_str(&to_string(&value).unwrap()).unwrap();
            prop_assert_eq!(read, value);
        }
    }
}
