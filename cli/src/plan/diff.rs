//! The fields in which two versions of an object differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

/// What stands for each of a Secret's values.
pub const HIDDEN: &str = "(hidden)";
/// The fields that tell the items of a list apart.
const ITEM_KEYS: [&str; 3] = ["user", "id", "name"];
/// These are in a change's first line.
const IDENTITY: [&str; 4] = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];

/// Null stands for an absent field.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Field {
    pub path: String,
    pub before: Value,
    pub after: Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forces_replacement: bool,
}

/// A field that is new in `after` and is not in `asked` is the platform's, and is left out.
pub fn fields(before: &Value, after: &Value, asked: &Value) -> Vec<Field> {
    let mut found = Vec::new();
    collect("", [before, after, asked], &mut found);
    found.retain(|field| !IDENTITY.contains(&&*field.path));
    if after["kind"] == "Secret" {
        let secret = found.iter_mut().filter(|field| field.path.starts_with("data"));
        let values = secret.flat_map(|field| [&mut field.before, &mut field.after]);
        values.filter(|value| !value.is_null()).for_each(|value| *value = json!(HIDDEN));
    }
    found
}

fn collect(path: &str, versions: [&Value; 3], found: &mut Vec<Field>) {
    let [before, after, asked] = versions;
    if before == after || before.is_null() && asked.is_null() {
        return;
    }
    let field = |path: String, before, after| Field { path, before, after, forces_replacement: false };
    let are_maps = [before, after].iter().all(|value| value.is_null() || value.is_object());
    let keys: BTreeSet<_> =
        [before, after].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()).collect();
    if are_maps && !keys.is_empty() {
        for key in keys {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            collect(&path, versions.map(|version| &version[key]), found);
        }
        return;
    }
    let by =
        |key| Some((key, [items(before, key)?, items(after, key)?, items(asked, key).unwrap_or_default()]));
    let Some((key, lists)) = ITEM_KEYS
        .into_iter()
        .chain((path == "spec.images").then_some("path"))
        .find_map(by)
        .filter(|(_, lists)| lists[..2].iter().any(|list| !list.is_empty()))
    else {
        return found.push(field(path.to_owned(), before.clone(), after.clone()));
    };
    let maps = lists.each_ref().map(|list| list.iter().copied().collect::<BTreeMap<_, _>>());
    for (name, _) in lists[0].iter().filter(|(name, _)| !maps[1].contains_key(name)).chain(&lists[1]) {
        let mut item = maps.each_ref().map(|map| map.get(name).map_or(Value::Null, |&item| item.clone()));
        // The key is in the path, so it is shown only if it is all there is.
        if item.iter().filter_map(Value::as_object).any(|fields| fields.len() > 1) {
            item.iter_mut().filter_map(Value::as_object_mut).for_each(|fields| drop(fields.remove(key)));
            collect(&format!("{path}[{name}]"), item.each_ref(), found);
        } else if item[0] != item[1] {
            let [before, after, _] = item.map(|item| item[key].clone());
            found.push(field(path.to_owned(), before, after));
        }
    }
    let order = |of: usize| -> Vec<&str> {
        lists[of].iter().map(|(name, _)| *name).filter(|name| maps[1 - of].contains_key(name)).collect()
    };
    // Only a class's members have no order.
    if key != "user" && order(0) != order(1) {
        found.push(field(format!("{path} (order)"), json!(order(0)), json!(order(1))));
    }
}

/// A list's items with their names, if `key` tells them all apart.
fn items<'a>(list: &'a Value, key: &str) -> Option<Vec<(&'a str, &'a Value)>> {
    if list.is_null() {
        return Some(Vec::new());
    }
    let named: Vec<_> =
        list.as_array()?.iter().map(|item| Some((item[key].as_str()?, item))).collect::<Option<_>>()?;
    (named.iter().map(|(name, _)| name).collect::<BTreeSet<_>>().len() == named.len()).then_some(named)
}

/// `live` cut down to the fields that `wanted` has, for when the server cannot say what it would fill in.
pub fn within(live: &Value, wanted: &Value) -> Value {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => live
            .iter()
            .filter_map(|(key, value)| Some((key.clone(), within(value, wanted.get(key)?))))
            .collect(),
        (Value::Array(live), Value::Array(wanted)) if live.len() == wanted.len() => {
            live.iter().zip(wanted).map(|(live, wanted)| within(live, wanted)).collect()
        }
        _ => live.clone(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn lines(before: Value, after: Value, asked: Value) -> Vec<String> {
        let line = |field: Field| format!("{} {} {}", field.path, field.before, field.after);
        fields(&before, &after, &asked).into_iter().map(line).collect()
    }

    #[test]
    fn steps_are_matched_by_id_and_their_order_counts() {
        let before =
            json!({"steps": [{"id": "a", "task": "1"}, {"id": "b", "task": "2"}, {"id": "c", "task": "3"}]});
        let after = json!({"steps": [{"id": "c", "task": "4"}, {"id": "b", "task": "2"}]});
        let expected =
            [r#"steps[a].task "1" null"#, r#"steps[c].task "3" "4""#, r#"steps (order) ["b","c"] ["c","b"]"#];
        assert_eq!(lines(before, after.clone(), after), expected);
    }

    #[test]
    fn what_the_platform_fills_in_is_left_out() {
        let (after, asked) = (json!({"domain": {"cpu": 2, "machine": "q35"}}), json!({"domain": {"cpu": 2}}));
        assert_eq!(lines(json!({}), after, asked), ["domain.cpu null 2"]);
    }

    #[test]
    fn a_secrets_change_is_seen_and_its_values_are_not() {
        let secret = |value: &str| json!({"kind": "Secret", "data": {"same": "x", "key": value}});
        assert_eq!(lines(secret("old"), secret("new"), secret("new")), [r#"data.key "(hidden)" "(hidden)""#]);
    }

    fn object() -> impl Strategy<Value = Value> {
        (0..3).prop_map(Value::from).prop_recursive(3, 12, 3, |inner| {
            let named = |items: BTreeMap<String, Value>| {
                items.into_iter().map(|(id, value)| json!({"id": id, "value": value})).collect()
            };
            prop_oneof![
                prop::collection::btree_map("[ab]", inner.clone(), 0..3).prop_map(Value::from_iter),
                prop::collection::btree_map("[ab]", inner.clone(), 0..3).prop_map(named),
                prop::collection::vec(inner, 0..3).prop_map(Value::from),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_difference_goes_unseen(before in object(), after in object()) {
            prop_assert_eq!(fields(&before, &after, &after).is_empty(), before == after);
        }

        #[test]
        fn only_the_members_who_come_or_go_differ(users in Just(vec!["a", "b", "c", "d"]).prop_shuffle()) {
            let class = |users: &[&str]| json!({"members": users.iter().map(|user| json!({"user": user})).collect::<Vec<_>>()});
            let removed = format!("members {:?} null", users[0]);
            prop_assert_eq!(lines(class(&["a", "b", "c", "d"]), class(&users[1..]), class(&users[1..])), [removed]);
        }
    }
}
