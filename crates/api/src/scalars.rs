//! Strings with a shape. Each has one pattern, which both the API server and `parse` enforce.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Text that does not have the shape that its field needs.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct Malformed {
    text: String,
    expected: &'static str,
}

macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $max_length:literal, $pattern:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(pub(crate) String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Malformed;

            fn try_from(text: String) -> Result<Self, Malformed> {
                static SHAPE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new($pattern).ok());
                if text.len() <= $max_length && SHAPE.as_ref().is_some_and(|shape| shape.is_match(&text)) {
                    return Ok(Self(text));
                }
                Err(Malformed { text: text.chars().take(80).collect(), expected: $expected })
            }
        }

        impl FromStr for $name {
            type Err = Malformed;

            fn from_str(text: &str) -> Result<Self, Malformed> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                // A rule, where a plain `pattern` would answer a typo with a regular expression.
                json_schema!({
                    "type": "string",
                    "maxLength": $max_length,
                    "x-kubernetes-validations": [{
                        "rule": format!("self.matches(r'{}')", $pattern),
                        "message": concat!("must be ", $expected),
                    }],
                })
            }
        }
    };
}

checked_string!(
    /// A container image reference.
    ImageRef,
    "an image reference such as nginx:1.27-alpine or registry.example.com/team/app@sha256:...",
    255,
    r"^([a-zA-Z0-9][a-zA-Z0-9.-]*(:[0-9]+)?/)?[a-z0-9]+((\.|__?|-+|/)[a-z0-9]+)*(:[a-zA-Z0-9_][a-zA-Z0-9_.-]*)?(@sha256:[a-f0-9]{64})?$"
);
checked_string!(
    /// The name of a Debian or Ubuntu package. To apt, a trailing `-` would mean "remove".
    PackageName,
    "a package name such as postgresql-client: lower-case letters, digits, '+', '-' and '.'",
    100,
    r"^[a-z0-9][a-z0-9+.-]*[a-z0-9+]$"
);
checked_string!(
    /// An exact version.
    Version,
    "an exact version such as 1.9.0",
    40,
    r"^[0-9]+\.[0-9]+\.[0-9]+(-[a-z0-9.]+)?$"
);
checked_string!(
    /// A SHA-256 checksum.
    Checksum,
    "a SHA-256 checksum: 64 lower-case hexadecimal digits",
    64,
    r"^[a-f0-9]{64}$"
);
checked_string!(
    /// A provider's namespace and type.
    ProviderSource,
    "a provider source such as hashicorp/local",
    128,
    r"^[a-z0-9][a-z0-9-]*/[a-z0-9][a-z0-9-]*$"
);
checked_string!(
    /// The name of a Kubernetes object.
    ObjectName,
    "an object name: lower-case letters, digits, '-' and '.', with a letter or digit at each end",
    253,
    r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$"
);
checked_string!(
    /// A step's id. It starts with a letter, so that it is never taken for a step's number.
    StepId,
    "a step id such as first-apply: lower-case letters, digits and '-', starting with a letter",
    63,
    r"^[a-z]([a-z0-9-]*[a-z0-9])?$"
);
checked_string!(
    /// The name of one of a lab's machines, which is also its host name.
    MachineName,
    "a machine name such as web-1: at most 20 lower-case letters, digits and '-', starting with a letter",
    20,
    r"^[a-z]([a-z0-9-]*[a-z0-9])?$"
);
checked_string!(
    /// A language tag, as browsers send it.
    Language,
    "a language tag such as ja or pt-BR",
    20,
    r"^[a-z]{2,3}(-[A-Za-z0-9]{2,8}){0,2}$"
);
checked_string!(
    /// A web site's scheme, host and port.
    Origin,
    "an origin such as https://labs.example.com: in lower case, with no path and no final '/'",
    270,
    r"^https?://([a-z0-9]([a-z0-9.-]*[a-z0-9])?|\[[0-9a-f:.]+\])(:[0-9]{1,5})?$"
);
checked_string!(
    /// A DNS name, with or without a port.
    Domain,
    "a domain such as previews.example.net: in lower case, with no scheme and no '*.'",
    200,
    r"^([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)*[a-z]([a-z0-9-]*[a-z0-9])?(:[0-9]{1,5})?$"
);
checked_string!(
    /// An amount of memory or storage.
    Size,
    "a size with a unit, such as 512Mi or 10Gi",
    16,
    r"^[0-9]{1,10}(\.[0-9]{1,3})?(Ki|Mi|Gi|Ti|k|M|G|T)$"
);
checked_string!(
    /// A length of time, kept as it was written.
    Duration,
    "a duration in hours, minutes and seconds, such as 45m or 1h30m (a day is 24h)",
    32,
    r"^([0-9]{1,5}(\.[0-9]{1,3})?h|[0-9]{1,6}(\.[0-9]{1,3})?m|[0-9]{1,8}s){1,3}$"
);

impl Origin {
    /// Without the scheme and the port.
    pub fn host(&self) -> &str {
        let authority = self.0.split_once("://").map_or("", |(_, authority)| authority);
        authority
            .rsplit_once(':')
            .filter(|(_, port)| !port.ends_with(']'))
            .map_or(authority, |(host, _)| host)
    }
}

impl Domain {
    /// Without the port.
    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(name, _)| name)
    }

    /// Whether browsers take it for their own machine, and so trust it without TLS.
    pub fn is_localhost(&self) -> bool {
        self.name().rsplit('.').next() == Some("localhost")
    }

    /// The origin of the name `label` under it, as a browser writes that.
    pub fn origin_of(&self, label: &str) -> String {
        let (scheme, usual_port) = if self.is_localhost() { ("http", ":80") } else { ("https", ":443") };
        format!("{scheme}://{label}.{}", self.0.strip_suffix(usual_port).unwrap_or(&self.0))
    }
}

impl Size {
    pub fn bytes(&self) -> u64 {
        let (number, unit) = self.0.split_at(self.0.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(0));
        let base: u128 = if unit.ends_with('i') { 1024 } else { 1000 };
        let power = ["K", "M", "G", "T"].iter().position(|prefix| unit.starts_with(prefix)).unwrap_or(0) + 1;
        // In whole numbers, because in floating point 2.007k is a little over 2007.
        let thousandths = (number.parse::<f64>().unwrap_or(0.0) * 1000.0).round() as u128;
        (thousandths * base.pow(power as u32)).div_ceil(1000).try_into().unwrap_or(u64::MAX)
    }

    /// The same amount as Kubernetes would write it, rounded up to a whole MiB.
    pub fn from_bytes(bytes: u64) -> Self {
        match bytes.div_ceil(1 << 20) {
            mebibytes if mebibytes % (1 << 20) == 0 => Self(format!("{}Ti", mebibytes >> 20)),
            mebibytes if mebibytes % 1024 == 0 => Self(format!("{}Gi", mebibytes >> 10)),
            mebibytes => Self(format!("{mebibytes}Mi")),
        }
    }
}

impl Duration {
    /// The longest that can be written: a little over three years.
    const LONGEST: u64 = 99_999_999;

    pub fn seconds(&self) -> u64 {
        let part = |text: &str| {
            let (number, unit) = text.split_at(text.len() - 1);
            let unit_seconds = match unit {
                "h" => 3600.0,
                "m" => 60.0,
                _ => 1.0,
            };
            number.parse().unwrap_or(0.0) * unit_seconds
        };
        self.0.split_inclusive(['h', 'm', 's']).map(part).sum::<f64>().round() as u64
    }

    pub fn to_std(&self) -> std::time::Duration {
        std::time::Duration::from_secs(self.seconds())
    }

    /// Written as a person would: `1h30m`.
    pub fn from_seconds(seconds: u64) -> Self {
        let seconds = seconds.min(Self::LONGEST);
        let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
        let written =
            parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}"));
        Self(if seconds == 0 { "0s".to_owned() } else { written.collect() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn sizes_have_their_kubernetes_values() {
        let sizes =
            [("2Gi", 2 << 30), ("2048Mi", 2 << 30), ("1.5Gi", 3 << 29), ("2G", 2_000_000_000), ("5k", 5000)];
        for (text, bytes) in sizes {
            assert_eq!(text.parse::<Size>().unwrap().bytes(), bytes, "{text}");
        }
        assert_eq!(Size::from_bytes(2 << 30).as_str(), "2Gi");
        assert_eq!(Size::from_bytes(2_000_000_000).as_str(), "1908Mi");
    }

    #[test]
    fn malformed_text_is_refused_with_an_example() {
        assert_eq!(
            "2GB".parse::<Size>().unwrap_err().to_string(),
            r#""2GB" is not a size with a unit, such as 512Mi or 10Gi"#
        );
        for text in ["", "1d", "-5m", "90", "1h 30m", "5m\n"] {
            assert!(text.parse::<Duration>().is_err(), "{text:?}");
        }
        for text in ["vim; reboot", "-y", "docker.io-", "Vim", "$(id)"] {
            assert!(text.parse::<PackageName>().is_err(), "{text:?}");
        }
        for text in ["", "Alpine", "alpine:", "a b", "--help", "alpine@sha256:12", "https://example.com/a"] {
            assert!(text.parse::<ImageRef>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn real_names_are_accepted() {
        let pinned = format!("quay.io/containerdisks/debian:13@sha256:{}", "a".repeat(64));
        for text in ["alpine", "python:3.12-alpine", "127.0.0.1:5000/a/b_c:V1", &pinned] {
            assert!(text.parse::<ImageRef>().is_ok(), "{text}");
        }
        for text in ["g++", "python3.12-venv", "7zip"] {
            assert!(text.parse::<PackageName>().is_ok(), "{text}");
        }
        assert_eq!("1.5h".parse::<Duration>().unwrap().seconds(), 5400);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_written_duration_reads_back(seconds in 0..=Duration::LONGEST) {
            let read: Duration = Duration::from_seconds(seconds).as_str().parse().unwrap();
            prop_assert_eq!(read.seconds(), seconds);
        }
    }
}
