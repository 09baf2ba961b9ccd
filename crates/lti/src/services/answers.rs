//! What a platform's answers mean. Platforms use the same statuses for different things, so their words count too.

use std::time::Duration;

use labyard_api::{PlatformProblem, PlatformReason};
use reqwest::header::{LINK, RETRY_AFTER};
use serde_json::Value;

use crate::http::{FetchError, Reply};
use crate::{label, web_url};

/// How much of a platform's own explanation is kept.
const QUOTED: usize = 200;

#[derive(Debug)]
pub struct Failure {
    pub problem: PlatformProblem,
    /// How long the platform has asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn new(reason: PlatformReason, message: impl ToString) -> Self {
        Self { problem: PlatformProblem { reason, message: message.to_string() }, retry_after: None }
    }
}

impl From<FetchError> for Failure {
    fn from(error: FetchError) -> Self {
        match error {
            FetchError::Forbidden(_) => Self::new(PlatformReason::AddressNotAllowed, error),
            _ => Self::new(PlatformReason::Unreachable, error),
        }
    }
}

fn mentions(reply: &Reply, words: &str) -> bool {
    String::from_utf8_lossy(&reply.body).to_lowercase().contains(words)
}

/// Canvas used to say so with 403.
pub fn is_throttled(reply: &Reply) -> bool {
    reply.status == 429 || reply.status == 403 && mentions(reply, "rate limit")
}

/// `None` for a success. `token` is kept out of the message, in case the platform repeats it.
pub fn failure(reply: &Reply, token: &str) -> Option<Failure> {
    let reason = match reply.status {
        200..300 => return None,
        _ if is_throttled(reply) => PlatformReason::Throttled,
        401 => PlatformReason::Unauthorized,
        409 => PlatformReason::PlatformHasLater,
        400 if mentions(reply, "timestamp") => PlatformReason::PlatformHasLater,
        // A platform that is being upgraded redirects to a notice.
        300..400 | 408 | 425 | 500.. => PlatformReason::Unreachable,
        _ => PlatformReason::Rejected,
    };
    let seconds = reply.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let words = explanation(reply, token).map(|words| format!(": {words}")).unwrap_or_default();
    let failure = Failure::new(reason, format!("the platform answered {}{words}", reply.status));
    Some(Failure { retry_after: seconds.map(Duration::from_secs), ..failure })
}

/// The platform's own words, unless they are a whole web page.
fn explanation(reply: &Reply, token: &str) -> Option<String> {
    let json: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let places =
        ["/errors/message", "/errors/0/message", "/error_description", "/message", "/detail", "/error"];
    let body = String::from_utf8_lossy(&reply.body);
    let words = places.into_iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or(&body);
    let words = if token.is_empty() { words.to_owned() } else { words.replace(token, "[token]") };
    label(&words, QUOTED).filter(|words| !words.starts_with('<'))
}

pub fn json(reply: &Reply) -> Result<Value, Failure> {
    serde_json::from_slice(&reply.body)
        .map_err(|_| Failure::new(PlatformReason::Unreachable, "the platform's reply is not JSON"))
}

/// The page after the one at `url`. It must be on the same host, since it is sent the access token.
pub fn next_page(reply: &Reply, url: &str) -> Result<Option<String>, Failure> {
    let headers = reply.headers.get_all(LINK).into_iter().filter_map(|value| value.to_str().ok());
    // A URL may hold commas and semicolons, but no angle brackets.
    let mut links = headers.flat_map(|header| header.split('<').filter_map(|link| link.split_once('>')));
    let is_next = |parameters: &str| {
        let mut relations = parameters.split([';', ',']).filter_map(|it| it.trim().strip_prefix("rel="));
        relations
            .any(|names| names.trim_matches('"').split(' ').any(|name| name.eq_ignore_ascii_case("next")))
    };
    let Some((target, _)) = links.find(|(_, parameters)| is_next(parameters)) else { return Ok(None) };
    let next = web_url(url).and_then(|url| url.join(target).ok().filter(|next| next.host() == url.host()));
    let elsewhere = || Failure::new(PlatformReason::Rejected, "the platform's list goes on at another host");
    next.map(|next| Some(next.into())).ok_or_else(elsewhere)
}

#[cfg(test)]
mod tests {
    use PlatformReason::*;

    use super::*;

    fn reply(status: u16, body: &str) -> Reply {
        Reply { status, headers: Default::default(), body: body.into() }
    }

    #[test]
    fn only_what_time_cannot_mend_is_final() {
        for (status, body, expected) in [
            (204, "", None),
            (409, "", Some(PlatformHasLater)),
            (
                400,
                r#"{"timestamp":["Score timestamp can only be updated to a later point in time"]}"#,
                Some(PlatformHasLater),
            ),
            (400, "", Some(Rejected)),
            (422, "This course has concluded", Some(Rejected)),
            (404, "", Some(Rejected)),
            (403, "User is not enrolled", Some(Rejected)),
            (403, "403 Forbidden (Rate Limit Exceeded)", Some(Throttled)),
            (429, "", Some(Throttled)),
            (401, "", Some(Unauthorized)),
            (302, "", Some(Unreachable)),
            (503, "", Some(Unreachable)),
        ] {
            assert_eq!(
                failure(&reply(status, body), "x").map(|it| it.problem.reason),
                expected,
                "{status} {body}"
            );
        }
    }

    #[test]
    fn a_message_is_one_short_line_without_the_token_or_a_page() {
        let message = |body: &str| failure(&reply(422, body), "s3cret").unwrap().problem.message;
        assert_eq!(
            message(r#"{"errors": {"message": "Bad\n\u001b s3cret"}}"#),
            "the platform answered 422: Bad [token]"
        );
        assert_eq!(message("<html>Oops"), "the platform answered 422");
        assert!(message(&"x".repeat(9999)).len() < 300);
    }

    #[test]
    fn the_next_page_is_taken_as_given_but_only_on_the_same_host() {
        let next = |link: &str| {
            let mut reply = reply(200, "");
            reply.headers.insert(LINK, link.parse().unwrap());
            next_page(&reply, "https://lms.test/members").map_err(drop)
        };
        let both = r#"<https://lms.test/m?p=1>; rel="first",<https://lms.test/m?at=A,b;c>; rel="next""#;
        assert_eq!(next(both), Ok(Some("https://lms.test/m?at=A,b;c".into())));
        assert_eq!(next("</m?p=2>;rel=next"), Ok(Some("https://lms.test/m?p=2".into())));
        assert_eq!(next(r#"<https://lms.test/next>; rel="differences""#), Ok(None));
        assert_eq!(next("<https://other.test/m>; rel=next"), Err(()));
    }
}
