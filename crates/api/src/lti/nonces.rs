//! The record of launches that have been used, which every replica sees because it is on the object that each opened.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::api::ObjectMeta;

use crate::names;

/// Unexpired launches on one object, which keeps the annotation under 32 KiB.
const MOST: usize = 1000;

/// A launch's nonce, which has to be remembered for as long as the launch could be sent again.
#[derive(Clone, Debug)]
pub struct UsedNonce {
    hash: String,
    until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NonceRefusal {
    Replayed,
    TooMany,
}

impl UsedNonce {
    pub fn new(nonce: &str, until: Timestamp) -> Self {
        Self { hash: names::hash(&[nonce]), until }
    }

    /// The value of [`names::LTI_NONCES`] once the object has recorded this one too.
    pub fn added_to(&self, object: &ObjectMeta, now: Timestamp) -> Result<String, NonceRefusal> {
        let stored = names::annotation(object, names::LTI_NONCES).map(serde_json::from_str);
        let mut used: BTreeMap<String, i64> = stored.and_then(Result::ok).unwrap_or_default();
        if used.contains_key(&self.hash) {
            return Err(NonceRefusal::Replayed);
        }
        used.retain(|_, until| now.as_second() <= *until);
        if used.len() >= MOST {
            return Err(NonceRefusal::TooMany);
        }
        used.insert(self.hash.clone(), self.until.as_second());
        Ok(serde_json::json!(used).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nonce_is_refused_until_it_has_expired_and_been_swept_out() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut object = ObjectMeta::default();
        let mut spend = |nonce, now| {
            let value = UsedNonce::new(nonce, at(now + 10)).added_to(&object, at(now))?;
            object.annotations = Some([(names::LTI_NONCES.to_owned(), value.clone())].into());
            Ok(value.matches(':').count())
        };
        assert_eq!([spend("a", 0), spend("b", 5)], [Ok(1), Ok(2)]);
        assert_eq!(spend("a", 10), Err(NonceRefusal::Replayed));
        assert_eq!(spend("c", 11), Ok(2));
    }
}
