//! LTI 1.3 as a tool speaks it.
//!
//! A platform is enrolled by [`registration`], and knows the tool by its [`Addresses`] and its [`keys`]. A [`launch`]
//! is a platform's signed word on who has come and for what, and a [`deep_link`] answers a teacher's. None of these
//! does I/O. Whatever is fetched from a platform goes through [`http`], under the administrator's rules.

mod addresses;
pub mod deep_link;
pub mod http;
mod jose;
pub mod keys;
pub mod launch;
pub mod registration;
mod rules;
pub mod services;

pub use addresses::Addresses;
pub use rules::Rules;

#[derive(Debug, thiserror::Error)]
#[error("the system gave no random numbers")]
pub struct NoRandomness;

/// 256 random bits, as text that is safe in a URL.
pub fn random_token() -> Result<String, NoRandomness> {
    let bytes = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
    Ok(hex::encode(bytes.map_err(|_| NoRandomness)?.expose()))
}

/// What may be stored or shown of a [`random_token`].
pub fn digest(token: &str) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(token))
}

/// A platform's text as one line of at most `longest` characters, unless nothing is left of it.
pub fn label(text: &str, longest: usize) -> Option<String> {
    // Besides controls, the marks that would reorder the text around a name.
    let is_gap = |c: char| {
        c.is_whitespace() || c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let words: Vec<_> = text.split(is_gap).filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| words.join(" ").chars().take(longest).collect())
}

/// A URL that a browser can safely be sent to.
pub fn web_url(text: &str) -> Option<url::Url> {
    url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}
