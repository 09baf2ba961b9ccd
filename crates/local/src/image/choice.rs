//! Which of a lab's machines a bake is for.

use anyhow::{Result, bail};
use labyard_api::{Config, Lab, LabSpec, Machine};

/// The place of the machine to bake, and the names of all that its image serves.
pub fn choose(config: &Config, lab: Option<&Lab>, asked: Option<&str>) -> Result<(usize, Vec<String>)> {
    let index = lab.map_or(&LabSpec::default(), |lab| &lab.spec).machine_index(asked)?;
    let machines = config.machines_for(lab, None);
    let like = |model: &Machine| -> Vec<String> {
        let alike = machines.iter().filter(|(_, machine)| bake_alike(machine, model));
        alike.filter_map(|(name, _)| Some(name.as_ref()?.to_string())).collect()
    };
    let mut kinds: Vec<Vec<String>> = Vec::new();
    for names in machines.iter().map(|(_, machine)| like(machine)) {
        if !kinds.contains(&names) {
            kinds.push(names);
        }
    }
    if asked.is_none() && kinds.len() > 1 {
        let bake = |names: &Vec<String>| format!("\n  --machine {}, for {}", names[0], names.join(" and "));
        bail!(
            "the lab's machines need {} different images; bake each, with a --layout or --push of its own:{}",
            kinds.len(),
            kinds.iter().map(bake).collect::<String>()
        );
    }
    Ok((index, like(&machines[index].1)))
}

/// CPUs, memory, disks and placement are no part of an image.
fn bake_alike(a: &Machine, b: &Machine) -> bool {
    (&a.image, &a.tools, &a.install, &a.packages) == (&b.image, &b.tools, &b.install, &b.packages)
        && (&a.open_tofu, &a.providers, &a.images) == (&b.open_tofu, &b.providers, &b.images)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(spec: &str, asked: Option<&str>) -> String {
        let lab = Lab::new("demo", serde_yaml::from_str(spec).unwrap());
        match choose(&Config::default(), Some(&lab), asked) {
            Ok((index, names)) => format!("{index} {}", names.join(" ")),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_machine_must_be_named_only_if_the_images_would_differ() {
        assert_eq!(chosen("{}", None), "0 ");
        assert_eq!(chosen("machines: [{name: a}, {name: b, machine: {cpu: 8}}]", None), "0 a b");
        let mixed = "machines: [{name: a}, {name: b, machine: {packages: [bc]}}, {name: c}]";
        assert!(chosen(mixed, None).ends_with("\n  --machine a, for a and c\n  --machine b, for b"));
        assert_eq!([chosen(mixed, Some("b")), chosen(mixed, Some("c"))], ["1 b", "2 a c"]);
        assert!(chosen(mixed, Some("d")).ends_with("the machines are a, b, c"));
        assert!(chosen("{}", Some("d")).ends_with("needs no name"));
    }
}
