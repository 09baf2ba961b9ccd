//! Names the stored objects that a reply had to leave out, in `Warning` headers as the Kubernetes API does.
//!
//! A header leaves the body's shape alone, and works for CSV as well as for JSON.

use std::convert::Infallible;

use axum::http::{HeaderValue, header};
use axum::response::{IntoResponseParts, ResponseParts};
use labyard_client::decode::Undecodable;

/// Proxies refuse a reply whose headers pass a few KiB, so further objects are only counted.
const HEADER_BYTES: usize = 2048;

pub struct Warnings(pub Vec<Undecodable>);

impl Warnings {
    fn values(&self) -> Vec<String> {
        let (mut values, mut bytes) = (Vec::new(), 0);
        for (index, object) in self.0.iter().enumerate() {
            let value = warning(&object.to_string());
            bytes += value.len();
            if bytes > HEADER_BYTES && index > 0 {
                values.push(warning(&format!("{} more cannot be decoded", self.0.len() - index)));
                break;
            }
            values.push(value);
        }
        values
    }
}

impl IntoResponseParts for Warnings {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        for value in self.values().into_iter().filter_map(|value| HeaderValue::try_from(value).ok()) {
            parts.headers_mut().append(header::WARNING, value);
        }
        Ok(parts)
    }
}

/// The form of RFC 7234, in printable ASCII that needs no escapes.
fn warning(text: &str) -> String {
    let plain = |character| match character {
        '"' => '\'',
        '\\' => '?',
        ' '..='~' => character,
        _ => '?',
    };
    format!("299 - \"{}\"", text.chars().map(plain).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_objects_with_any_text_fit_in_a_few_valid_headers() {
        let object = Undecodable {
            kind: "Lab".into(),
            namespace: "labs".into(),
            name: "intro".into(),
            cause: "\"明日\" is not a duration".into(),
        };
        let values = Warnings(vec![object; 500]).values();
        assert!(values[0].starts_with("299 - \"Lab labs/intro cannot be decoded: '??' is not"), "{values:?}");
        assert!(values.concat().len() < HEADER_BYTES + 100);
        let rest = 500 - (values.len() - 1);
        assert_eq!(values[values.len() - 1], format!("299 - \"{rest} more cannot be decoded\""));
    }
}
