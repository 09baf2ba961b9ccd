//! Kubernetes quantities, which JSON holds as strings or as numbers.

use serde_json::Value;

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 6] = ["k", "M", "G", "T", "P", "E"];

pub fn bytes(quantity: &Value) -> Option<u64> {
    let Some(text) = quantity.as_str() else { return quantity.as_u64() };
    let (number, unit) = (units(1024, BINARY).chain(units(1000, DECIMAL)))
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
        .unwrap_or((text, 1));
    match number.parse::<u64>() {
        Ok(whole) => whole.checked_mul(unit),
        Err(_) => {
            let number = number.parse::<f64>().ok().filter(|n| n.is_finite() && *n >= 0.0)?;
            Some((number * unit as f64).ceil() as u64)
        }
    }
}

/// Thousandths, in which CPUs are counted.
pub fn millis(quantity: &Value) -> Option<u64> {
    let Some(text) = quantity.as_str() else { return quantity.as_u64()?.checked_mul(1000) };
    match text.strip_suffix('m') {
        Some(millis) => millis.parse().ok(),
        None => bytes(&format!("{text}k").into()).or_else(|| bytes(quantity)?.checked_mul(1000)),
    }
}

/// The form that Go writes back: the largest whole unit of the same family.
pub fn canonical(quantity: &Value) -> Option<String> {
    let bytes = bytes(quantity)?;
    let binary = quantity.as_str().is_some_and(|text| text.ends_with('i'));
    let family = if binary { units(1024, BINARY) } else { units(1000, DECIMAL) };
    let (suffix, unit) = family.filter(|(_, unit)| bytes > 0 && bytes % unit == 0).last().unwrap_or(("", 1));
    Some(format!("{}{suffix}", bytes / unit))
}

fn units(base: u64, suffixes: [&'static str; 6]) -> impl Iterator<Item = (&'static str, u64)> {
    suffixes.into_iter().zip((1..=6).map(move |power| base.pow(power)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_take_their_shortest_exact_form() {
        let cases = [("2048Mi", "2Gi"), ("1.5Gi", "1536Mi"), ("2000M", "2G"), ("1025", "1025"), ("0Gi", "0")];
        for (sent, stored) in cases {
            assert_eq!(canonical(&json!(sent)).as_deref(), Some(stored));
        }
        assert_eq!(bytes(&json!(4096)), Some(4096));
        for bad in ["", "Gi", "-1Gi", "2GB", "inf", "99Ei"] {
            assert_eq!(bytes(&json!(bad)), None, "{bad}");
        }
    }

    #[test]
    fn cpus_are_counted_in_thousandths() {
        let cpus = [json!("250m"), json!("1.5"), json!(2), json!("1k"), json!("many")];
        assert_eq!(cpus.each_ref().map(millis), [Some(250), Some(1500), Some(2000), Some(1_000_000), None]);
    }
}
