//! How many spares a pool wants, and why.
//!
//! A claimed spare is replaced one boot later, so a pool needs as many as sessions take during a boot, and some more
//! for luck. All that is remembered is the [`Demand`] in the pool's status. It is dated, and so needs no write to age.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{Demand, LabPoolSpec, SizedBy, stored_time};

/// How often to look whether demand has faded.
pub const RECHECK: Duration = Duration::from_secs(30);

/// The weight of a start falls to 1/e in this many minutes. Less would follow chance, and more would miss a rise.
const MEMORY: f64 = 8.0;
/// After this many minutes without a start, demand asks for nothing.
const QUIET: f64 = 60.0;
/// Until a boot has been measured.
const ASSUMED_BOOT_MILLIS: i64 = 60_000;
/// A claimed spare is replaced unless the pool would do without it at this multiple of the present pace.
const REPLACE_MARGIN: f64 = 1.3;
/// A spare is deleted only if the pool would do without it at this multiple, and after two more starts.
const DELETE_MARGIN: f64 = 1.6;
/// The largest size that a pool can be given.
const MOST: i32 = 5000;
const MINUTES_A_DAY: f64 = 1440.0;

/// Something that has happened to a pool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Observation {
    /// A session took one of its spares, or wanted its machine and found none.
    Start(Timestamp),
    /// A spare became ready at this age.
    Booted(Duration),
    /// A spare was claimed at this age, before it was ready. A pool that is too small sees no boot end.
    StillBooting(Duration),
}

/// Brings a pool's demand up to `now`. Nobody could start during the `outage`, so it does not count as a quiet time.
pub fn follow_demand(
    earlier: &Demand,
    observations: &[Observation],
    outage: Option<&Range<Timestamp>>,
    now: Timestamp,
) -> Demand {
    let mut demand = earlier.clone();
    for &observation in observations {
        match observation {
            Observation::Start(time) => {
                let pace = pace(&demand, quiet_minutes(&demand, outage, time)) + 1.0 / MEMORY;
                demand.starts_per_day = (pace * MINUTES_A_DAY).round() as i64;
                demand.last_start_at = Some(stored_time(time));
                // Not replacing this spare shrinks the pool without wasting a boot.
                let is_surplus = demand.spares > spares_for(pace * REPLACE_MARGIN, &demand);
                demand.spares = (demand.spares - i32::from(is_surplus)).max(spares_for(pace, &demand));
            }
            Observation::StillBooting(age) if millis(age) <= boot_millis(&demand) => {}
            Observation::Booted(age) | Observation::StillBooting(age) => {
                let (new, old) = (millis(age), demand.boot_millis);
                demand.boot_millis =
                    Some(old.map_or(new, |old| old.saturating_mul(3).saturating_add(new) / 4));
            }
        }
    }
    let quiet = quiet_minutes(&demand, outage, now);
    let pace = pace(&demand, quiet);
    demand.spares = match quiet < QUIET {
        true => (demand.spares.min(spares_for(pace * DELETE_MARGIN + 2.0 / MEMORY, &demand)))
            .max(spares_for(pace, &demand)),
        false => 0,
    };
    demand
}

/// The time since the last start.
fn quiet_minutes(demand: &Demand, outage: Option<&Range<Timestamp>>, now: Timestamp) -> f64 {
    let Some(last) = demand.last_start_at.as_ref().map(|time| time.0) else { return f64::INFINITY };
    let seconds = |from: Timestamp, until: Timestamp| (until.as_second() - from.as_second()).max(0);
    let away = outage.map_or(0, |outage| seconds(outage.start.max(last), outage.end.min(now)));
    (seconds(last, now) - away) as f64 / 60.0
}

/// Starts a minute.
fn pace(demand: &Demand, quiet_minutes: f64) -> f64 {
    demand.starts_per_day.max(0) as f64 / MINUTES_A_DAY * (-quiet_minutes / MEMORY).exp()
}

fn millis(time: Duration) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}

fn boot_millis(demand: &Demand) -> i64 {
    demand.boot_millis.unwrap_or(ASSUMED_BOOT_MILLIS).max(0)
}

/// The spares that are worth keeping at `pace` starts a minute, and at least one.
///
/// One more is worth its idle time if it saves a learner from waiting once in five minutes and six boots. For starts
/// that come at random, the Erlang B formula gives the share of them that it would save for each minute of that time.
fn spares_for(pace: f64, demand: &Demand) -> i32 {
    let boot = boot_millis(demand) as f64 / 60_000.0;
    let (load, worth) = (pace * boot, 5.0 + 6.0 * boot);
    let mut saved = 1.0;
    let is_enough = |spares: &i32| {
        saved = load * saved / (f64::from(*spares) + load * saved);
        pace * saved * worth <= 1.0
    };
    (1..MOST).find(is_enough).unwrap_or(MOST)
}

/// The size in force.
#[derive(Debug, PartialEq)]
pub struct Size {
    pub spares: usize,
    pub by: SizedBy,
    pub message: String,
}

/// The message has nothing in it that changes with the time alone, or the status would be written at rest.
pub fn size(spec: &LabPoolSpec, demand: Option<&Demand>, now: Timestamp) -> Size {
    let spares = spec.size_at(now);
    let fixed = match spec.windows.iter().find(|window| (window.start.0..window.end.0).contains(&now)) {
        Some(window) => (SizedBy::Window, format!("A window keeps {spares} until {}.", window.end.0)),
        None => (SizedBy::Size, format!("spec.size is {spares}.")),
    };
    let Some((bounds, demand)) = spec.autoscale.zip(demand) else {
        return Size { spares, by: fixed.0, message: fixed.1 };
    };
    let bounded = demand.spares.min(bounds.max).max(bounds.min).try_into().unwrap_or(0);
    let (by, cause) = match demand.spares {
        _ if spares > bounded => (fixed.0, format!("{} ", fixed.1)),
        asked if asked > bounds.max => (SizedBy::Max, format!("autoscale.max is {}. ", bounds.max)),
        asked if asked < bounds.min || asked == 0 => {
            (SizedBy::Min, format!("autoscale.min is {}. ", bounds.min))
        }
        _ => (SizedBy::Demand, String::new()),
    };
    Size { spares: spares.max(bounded), by, message: cause + &describe(demand) }
}

fn describe(demand: &Demand) -> String {
    let Some(last) = demand.last_start_at.as_ref().filter(|_| demand.spares > 0) else {
        return "There has been no start of late.".into();
    };
    let (pace, boot) = (pace(demand, 0.0), boot_millis(demand) as f64 / 1000.0);
    let source = if demand.boot_millis.is_some() { "takes" } else { "is assumed to take" };
    format!(
        "Demand asks for {}: there were {pace:.1} starts a minute up to {}, and a boot {source} {boot:.0} s.",
        demand.spares, last.0
    )
}

#[cfg(test)]
mod tests {
    use super::Observation::{Booted, Start, StillBooting};
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// After an hour with a start every `gap` seconds.
    fn steady(gap: usize, boot_seconds: u64) -> Demand {
        let starts = (0..=3600).step_by(gap).map(|second| Start(at(second)));
        let seen: Vec<_> = [Booted(Duration::from_secs(boot_seconds))].into_iter().chain(starts).collect();
        follow_demand(&Demand::default(), &seen, None, at(3600))
    }

    #[test]
    fn more_starts_and_longer_boots_ask_for_more_spares() {
        let asked = [(300, 30), (60, 30), (10, 30), (10, 120)].map(|(gap, boot)| steady(gap, boot).spares);
        assert_eq!(asked, [1, 2, 8, 21]);
    }

    #[test]
    fn a_pool_keeps_its_size_through_a_pause_and_gives_it_all_up_in_an_hour() {
        let busy = steady(10, 30);
        let after = |minutes: i64| follow_demand(&busy, &[], None, at(3600 + 60 * minutes));
        assert_eq!(after(3), busy);
        assert_eq!([15, 59, 60].map(|minutes| after(minutes).spares), [3, 1, 0]);
        assert_eq!(follow_demand(&after(60), &[], None, at(1_000_000)), after(60));
    }

    #[test]
    fn an_outage_is_no_quiet_time() {
        let (busy, outage) = (steady(10, 30), at(3605)..at(20_000));
        assert_eq!(follow_demand(&busy, &[], Some(&outage), at(20_000)), busy);
        assert_eq!(follow_demand(&busy, &[Start(at(20_005))], Some(&outage), at(20_005)).spares, busy.spares);
        assert_eq!(follow_demand(&busy, &[], Some(&outage), at(23_600)).spares, 0);
    }

    #[test]
    fn a_boot_that_has_not_ended_can_only_raise_the_boot_time() {
        let boot = |age| {
            let seen = [StillBooting(Duration::from_secs(age))];
            follow_demand(&steady(60, 40), &seen, None, at(3600)).boot_millis
        };
        assert_eq!([boot(5), boot(80)], [Some(40_000), Some(50_000)]);
    }

    #[test]
    fn a_status_that_was_edited_by_hand_gives_a_size_within_bounds() {
        for (spares, number) in [(i32::MIN, i64::MIN), (i32::MAX, i64::MAX), (0, 0)] {
            let last_start_at = Some(stored_time(at(99_999)));
            let odd = Demand { spares, starts_per_day: number, last_start_at, boot_millis: Some(number) };
            let demand = follow_demand(&odd, &[Start(at(0)), Booted(Duration::MAX)], None, at(0));
            assert!((1..=MOST).contains(&demand.spares), "{demand:?}");
        }
    }

    #[test]
    fn the_size_says_what_sets_it() {
        let window = "windows: [{start: '1970-01-01T00:00:00Z', end: '1970-01-01T02:00:00Z', size: 4}]";
        let (demand, open) = (steady(10, 30), "A window keeps 4 until 1970-01-01T02:00:00Z.");
        let asks = "Demand asks for 8: there were 6.0 starts a minute up to 1970-01-01T01:00:00Z, and a boot takes 30 s.";
        for (spec, spares, by, message) in [
            ("size: 3".into(), 3, SizedBy::Size, "spec.size is 3.".into()),
            (format!("size: 9, {window}"), 4, SizedBy::Window, open.into()),
            (format!("autoscale: {{max: 9}}, {window}"), 8, SizedBy::Demand, asks.into()),
            (format!("autoscale: {{max: 2}}, {window}"), 4, SizedBy::Window, format!("{open} {asks}")),
            ("autoscale: {max: 2}".into(), 2, SizedBy::Max, format!("autoscale.max is 2. {asks}")),
            ("autoscale: {min: 9, max: 9}".into(), 9, SizedBy::Min, format!("autoscale.min is 9. {asks}")),
            ("autoscale: {max: 9}, size: 12".into(), 12, SizedBy::Size, format!("spec.size is 12. {asks}")),
        ] {
            let spec = serde_yaml::from_str(&format!("{{{spec}}}")).unwrap();
            assert_eq!(size(&spec, Some(&demand), at(3600)), Size { spares, by, message });
        }
    }
}
