//! What the caller chooses, by environment variables.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `LABYARD_JOURNEY_STEPS` | Run only these steps, and `start`. Commas or spaces separate them |
//! | `LABYARD_JOURNEY_SKIP` | Leave these steps out |
//! | `LABYARD_JOURNEY_TIME_SCALE` | Multiplies the timeouts: 10 minutes for a boot or an upgrade, and 2 for anything else |
//! | `LABYARD_JOURNEY_MACHINE` | The lab's `machine` as YAML, such as `{image: IMAGE, disk: {storageClass: fast}}` |
//! | `LABYARD_JOURNEY_UPGRADE` | A shell command that replaces the operator. The default restarts its Deployment |

use std::time::Duration;

use serde_json::{Value, json};

pub const STEPS: &str = "LABYARD_JOURNEY_STEPS";
pub const SKIP: &str = "LABYARD_JOURNEY_SKIP";
pub const TIME_SCALE: &str = "LABYARD_JOURNEY_TIME_SCALE";
pub const MACHINE: &str = "LABYARD_JOURNEY_MACHINE";
pub const UPGRADE: &str = "LABYARD_JOURNEY_UPGRADE";

pub struct Settings {
    /// The names of the steps that do not run.
    pub left_out: Vec<&'static str>,
    pub timeout: Duration,
    pub boot_timeout: Duration,
    /// Its disk is always Persistent.
    pub machine: Value,
    pub upgrade: Option<String>,
}

impl Settings {
    /// `steps` are the names of all steps, of which the first cannot be left out.
    pub fn from_env(steps: &[&'static str]) -> Result<Self, String> {
        let scale = time_scale()?;
        Ok(Self {
            left_out: left_out(steps)?,
            timeout: Duration::from_secs(120).mul_f64(scale),
            boot_timeout: Duration::from_secs(600).mul_f64(scale),
            machine: machine()?,
            upgrade: variable(UPGRADE),
        })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn left_out(steps: &[&'static str]) -> Result<Vec<&'static str>, String> {
    let (only, skipped) = (named_steps(STEPS, steps)?, named_steps(SKIP, steps)?);
    if skipped.contains(&steps[0]) {
        return Err(format!("{SKIP} names {}, which every other step needs", steps[0]));
    }
    let is_left_out = |step: &&str| skipped.contains(step) || !only.is_empty() && !only.contains(step);
    Ok(steps[1..].iter().copied().filter(is_left_out).collect())
}

fn named_steps(name: &str, steps: &[&'static str]) -> Result<Vec<&'static str>, String> {
    let find = |word: &str| {
        let step = steps.iter().copied().find(|step| *step == word);
        step.ok_or_else(|| format!("{name} names {word:?}, but the steps are {}", steps.join(", ")))
    };
    variable(name).unwrap_or_default().replace(',', " ").split_whitespace().map(find).collect()
}

fn time_scale() -> Result<f64, String> {
    let Some(text) = variable(TIME_SCALE) else { return Ok(1.0) };
    let scale = text.trim().parse().ok().filter(|scale| (0.01..=1000.0).contains(scale));
    scale.ok_or_else(|| format!("{TIME_SCALE} is {text:?}, but must be a number from 0.01 to 1000"))
}

fn machine() -> Result<Value, String> {
    let text = variable(MACHINE).unwrap_or_else(|| "{}".into());
    let is_machine = |it: &Value| it.is_object() && (it["disk"].is_object() || it["disk"].is_null());
    let mut machine = (serde_yaml::from_str(&text).ok().filter(is_machine))
        .ok_or_else(|| format!("{MACHINE} is {text:?}, but must be a machine such as {{memory: 1Gi}}"))?;
    machine["disk"]["type"] = json!("Persistent");
    Ok(machine)
}
