//! Durations and sizes. Each is compared with its exact value, and must read back as it is written.

use labyard_api::{Duration, Size};

pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    if let Ok(duration) = text.parse::<Duration>() {
        assert_eq!(duration.as_str(), text);
        let part = |part: &str| {
            let (number, unit) = part.split_at(part.len() - 1);
            thousandths(number) * 60_u128.pow("smh".find(unit).unwrap() as u32)
        };
        let milliseconds: u128 = text.split_inclusive(['h', 'm', 's']).map(part).sum();
        assert!((u128::from(duration.seconds()) * 1000).abs_diff(milliseconds) <= 500);

        let written: Duration = Duration::from_seconds(duration.seconds()).as_str().parse().unwrap();
        assert_eq!(written.seconds(), duration.seconds().min(99_999_999));
    }
    if let Ok(size) = text.parse::<Size>() {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap());
        let base: u128 = if unit.ends_with('i') { 1024 } else { 1000 };
        let power = "KMGT".find(&unit[..1].to_uppercase()).unwrap() as u32 + 1;
        let exact = (thousandths(number) * base.pow(power)).div_ceil(1000);
        assert_eq!(size.bytes(), u64::try_from(exact).unwrap_or(u64::MAX));
    }
}

fn thousandths(number: &str) -> u128 {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    format!("{whole}{fraction:0<3}").parse().unwrap()
}
