//! Reads stored objects one at a time, so that one that does not fit its type cannot hide the others.
//!
//! Such an object was stored under a laxer schema, or by a newer version. Read through an
//! `Api<DeserializeGuard<K>>`, then pass one object to [`object`] or collect a list into a [`Listing`].

use kube::Resource;
use kube::core::DeserializeGuard;
use labyard_protocol::printable_line;

/// The decoder's error quotes the bad value, which can be of any length.
const CAUSE_BYTES: usize = 300;

/// A stored object that does not fit its type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error(
    "{kind} {namespace}/{name} cannot be decoded: {cause}. Correct it with `kubectl -n {namespace} edit {} {name}`",
    .kind.to_lowercase()
)]
pub struct Undecodable {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// One line that is safe to print.
    pub cause: String,
}

/// The object, or an error that names it.
pub fn object<K: Resource<DynamicType = ()>>(stored: DeserializeGuard<K>) -> Result<K, Undecodable> {
    stored.0.map_err(|invalid| Undecodable {
        kind: K::kind(&()).into_owned(),
        namespace: invalid.metadata.namespace.unwrap_or_default(),
        name: invalid.metadata.name.unwrap_or_default(),
        cause: printable_line(invalid.error, CAUSE_BYTES),
    })
}

/// A list of objects. Serve the `items`, and tell the user about the `undecodable` ones.
#[derive(Clone, Debug)]
pub struct Listing<K> {
    pub items: Vec<K>,
    pub undecodable: Vec<Undecodable>,
}

impl<K> Default for Listing<K> {
    fn default() -> Self {
        Self { items: Vec::new(), undecodable: Vec::new() }
    }
}

impl<K: Resource<DynamicType = ()>> FromIterator<DeserializeGuard<K>> for Listing<K> {
    fn from_iter<I: IntoIterator<Item = DeserializeGuard<K>>>(stored: I) -> Self {
        stored.into_iter().map(object).collect()
    }
}

impl<K> FromIterator<Result<K, Undecodable>> for Listing<K> {
    fn from_iter<I: IntoIterator<Item = Result<K, Undecodable>>>(objects: I) -> Self {
        let mut listing = Self::default();
        for decoded in objects {
            match decoded {
                Ok(item) => listing.items.push(item),
                Err(undecodable) => listing.undecodable.push(undecodable),
            }
        }
        listing
    }
}

#[cfg(test)]
mod tests {
    use labyard_api::LabSession;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_bad_object_is_named_on_one_line_and_the_others_are_kept() {
        let session = |name, state| {
            from_value(json!({"metadata": {"namespace": "labs", "name": name}, "spec": {"state": state}}))
        };
        let stored: [Result<DeserializeGuard<LabSession>, _>; 3] =
            [session("a", "Running"), session("b", "Paused\n\x1b[2J"), session("c", "Ended")];
        let listing: Listing<LabSession> = stored.into_iter().map(Result::unwrap).collect();
        assert_eq!(listing.items.len(), 2);
        let [bad] = &listing.undecodable[..] else { panic!("{listing:?}") };
        let message = bad.to_string();
        assert!(
            message.starts_with("LabSession labs/b cannot be decoded: Unknown variant Paused"),
            "{message}"
        );
        assert!(message.ends_with("`kubectl -n labs edit labsession b`"), "{message}");
        assert!(!message.contains(char::is_control), "{message:?}");
    }
}
