//! Words a YAML error in the settings so that it names the setting and quotes no URL.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::Error as _;

/// Gives the error as it is if it needs no change, so that it keeps its location.
pub fn reword(error: serde_path_to_error::Error<serde_yaml::Error>) -> serde_yaml::Error {
    let (setting, error) = (error.path().to_string(), error.into_inner());
    let original = error.to_string();
    let reworded = without_urls(&with_setting(&original, &setting));
    if reworded == original { error } else { serde_yaml::Error::custom(reworded) }
}

/// For a string of the wrong shape, such as a duration, serde_yaml names only the mapping that holds it.
fn with_setting(message: &str, setting: &str) -> String {
    let (parent, cause) = message.split_once(": ").filter(|(parent, _)| setting.starts_with(parent)).unzip();
    let cause = cause.unwrap_or(message);
    let is_malformed_string = cause.starts_with('"');
    if is_malformed_string && parent != Some(setting) {
        format!("{setting}: {cause}")
    } else {
        message.into()
    }
}

/// The parser quotes the value or the key that it stopped at, and a URL can hold a password or a token.
fn without_urls(message: &str) -> String {
    static QUOTED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#""([^"\\]|\\.)*"|`[^`]*`"#).ok());
    let hide = |quoted: &Captures| match &quoted[0] {
        text if text.contains("://") || text.contains('@') => "\"...\"".to_owned(),
        text => text.to_owned(),
    };
    QUOTED.as_ref().map_or_else(|| "bad YAML".into(), |quoted| quoted.replace_all(message, hide).into_owned())
}

#[cfg(test)]
mod tests {
    use crate::Config;

    #[test]
    fn a_malformed_value_is_refused_by_name() {
        for (settings, start) in [
            ("retention: 30d", "retention: \"30d\" is not a duration"),
            ("links: {lifetime: soon}", "links.lifetime: \"soon\" is not a duration"),
            ("links: {publicUrl: 'https://labs.example.com/'}", "links.publicUrl: \"...\" is not an origin"),
            ("machine: {images: [alpine, A B]}", "machine.images[1]: \"A B\" is not an image"),
            ("poolBurst: -1", "poolBurst: invalid"),
            ("network: {mirrorRanges: [10.0.0.1]}", "network.mirrorRanges[0]: invalid"),
        ] {
            let error = Config::parse(settings).unwrap_err().to_string();
            assert!(error.starts_with(start), "{settings}: {error}");
        }
    }

    #[test]
    fn no_error_quotes_a_url() {
        for settings in [
            "webhooks: URL",
            "webhooks: [URL]",
            "webhooks: [{'URL': a}]",
            "webhooks: [{name: 'URL'}]",
            "webhooks: [{name: a, secret: 'URL'}]",
            "webhooks: [{name: a, secret: b, url: 'x URL'}]",
            "webhooks:URL",
            "proxy: URL",
            "proxy: {url: 'URL'}",
            "mirrors: {apt: 'URL'}",
            "links: {publicUrl: 'URL'}",
        ] {
            for url in ["https://chat.invalid/?token=planted", "ada:planted@chat.invalid"] {
                let error = Config::parse(&settings.replace("URL", url)).unwrap_err();
                assert!(!format!("{error} {error:?}").contains("planted"), "{error}");
            }
        }
    }
}
