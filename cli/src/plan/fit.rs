//! Whether the machines that a plan starts fit their namespace. Nothing here does I/O.

use std::collections::HashSet;

use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{
    Config, DiskType, Lab, LabClass, LabPool, LabSession, Machine, MachineSpec, ObjectName, State, names,
};
use serde::Deserialize;

use super::{Action, Change, LABYARD};
use crate::room::{Amounts, Fit, Room, peak_size, together};
use crate::text;

/// One namespace as it will be once the plan's quotas and labs are in it, and the sessions that it has now.
pub struct Namespace<'a> {
    pub room: Room,
    pub config: &'a Config,
    pub labs: Vec<Lab>,
    pub sessions: &'a [LabSession],
    pub now: Timestamp,
}

/// So many sets of a lab's machines, and what each set adds to a quota. A set starts whole or not at all.
struct Start {
    machines: Vec<Machine>,
    cost: Amounts,
    count: u64,
}

/// Whether the object has machines, or is given them.
pub fn has_machines(change: &Change) -> bool {
    matches!(change.target.kind(), (LABYARD, "LabSession" | "LabPool" | "LabClass"))
}

impl Namespace<'_> {
    /// What ends is counted first, wherever it is in the plan, because a refused machine starts once there is room.
    pub fn warn(mut self, changes: Vec<&mut Change>) {
        for change in &changes {
            for (machines, count) in self.ends(change) {
                self.room.give_back(&together(&machines, |it| self.room.cost(it)), count);
            }
        }
        for change in changes {
            let Some(Start { machines, cost, count }) = self.starts(change).filter(|start| start.count > 0)
            else {
                continue;
            };
            let short = self.room.fit(&cost).filter(|fit| fit.machines < count);
            let short =
                short.map(|Fit { machines, quota, line }| format!("quota {quota} has {line} for {machines}"));
            if let Some(why) = machines.iter().find_map(|machine| self.room.refusal(machine)).or(short) {
                let machines = match machines.len() {
                    1 => text::count(count as usize, "machine"),
                    each => format!("{} of {each} machines", text::count(count as usize, "set")),
                };
                change.warnings.push(text::line(&format!("needs room for {machines}, but {why}")));
            }
            self.room.take(&cost, count);
        }
    }

    fn machines(&self, lab: Option<&ObjectName>, own: Option<&MachineSpec>) -> Vec<Machine> {
        let lab = self.labs.iter().find(|it| lab.is_some_and(|lab| it.name_any() == lab.as_str()));
        self.config.machines_for(lab, own).into_iter().map(|(_, machine)| machine).collect()
    }

    fn session(&self, change: &Change) -> Option<&LabSession> {
        self.sessions.iter().find(|session| session.name_any() == change.target.name)
    }

    fn members<'a>(&'a self, class: &'a Change) -> impl Iterator<Item = &'a LabSession> {
        self.sessions.iter().filter(|it| it.annotations().get(names::CLASS_LABEL) == Some(&class.target.name))
    }

    fn starts(&self, change: &Change) -> Option<Start> {
        let (machines, count) = match change.target.kind() {
            (LABYARD, "LabSession") if change.action == Action::Update => return self.resumes(change),
            (LABYARD, "LabSession") => {
                let wanted = LabSession::deserialize(&change.wanted).ok()?.spec;
                let count = u64::from(wanted.state.unwrap_or_default() == State::Running);
                (self.machines(wanted.lab.as_ref(), wanted.machine.as_ref()), count)
            }
            (LABYARD, "LabPool") => {
                let wanted = LabPool::deserialize(&change.wanted).ok()?.spec;
                (self.machines(wanted.lab.as_ref(), wanted.machine.as_ref()), peak_size(&wanted, self.now))
            }
            (LABYARD, "LabClass") => {
                let wanted = LabClass::deserialize(&change.wanted).ok()?.spec;
                let served = self.members(change).filter(|session| machines_of(session).is_some());
                let served: HashSet<_> = served.filter_map(|session| session.spec.user.as_deref()).collect();
                let count = self.roster(change).iter().filter(|user| !served.contains(user.as_str())).count();
                let mut own = wanted.machine.unwrap_or_default();
                own.disk.get_or_insert_default().kind.get_or_insert(DiskType::Persistent);
                (self.machines(Some(&wanted.lab), Some(&own)), count as u64)
            }
            _ => return None,
        };
        Some(Start { cost: together(&machines, |it| self.room.cost(it)), machines, count })
    }

    fn resumes(&self, change: &Change) -> Option<Start> {
        let session = self.session(change).filter(|session| session.spec.state == Some(State::Stopped))?;
        let machines = machines_of(session)?;
        let count =
            change.fields.iter().any(|field| field.path == "spec.state" && field.after != "Ended").into();
        Some(Start { cost: together(&machines, |it| self.room.cost_of_resuming(it)), machines, count })
    }

    /// A pool gives back all its spares, and is then counted at its new size.
    fn ends(&self, change: &Change) -> Vec<(Vec<Machine>, u64)> {
        let running = |session: &LabSession| {
            Some((machines_of(session).filter(|_| session.spec.state != Some(State::Stopped))?, 1))
        };
        match change.target.kind() {
            (LABYARD, "LabSession") => {
                let goes = change.action != Action::Update || change.wanted["spec"]["state"] == "Ended";
                self.session(change).filter(|_| goes).and_then(running).into_iter().collect()
            }
            (LABYARD, "LabPool") => {
                let spares = |LabPool { spec, status, .. }| {
                    let count = status.unwrap_or_default().spares.try_into().unwrap_or(0);
                    (self.machines(spec.lab.as_ref(), spec.machine.as_ref()), count)
                };
                LabPool::deserialize(&change.live).map(spares).into_iter().collect()
            }
            (LABYARD, "LabClass") => {
                let roster = self.roster(change);
                let leaves =
                    |session: &&LabSession| session.spec.user.as_ref().is_none_or(|it| !roster.contains(it));
                self.members(change).filter(leaves).filter_map(running).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Who is to have a machine in a class after the change.
    fn roster(&self, change: &Change) -> HashSet<String> {
        let class = LabClass::deserialize(&change.wanted).ok();
        let open = class.filter(|class| class.spec.end().is_none_or(|end| end > self.now));
        open.into_iter().flat_map(|class| class.spec.members).map(|member| member.user).collect()
    }
}

/// The machines that a session has been given and has not lost.
fn machines_of(session: &LabSession) -> Option<Vec<Machine>> {
    let status = session.status.as_ref().filter(|status| status.vm_name.is_some() && !session.is_ended())?;
    let others = status.machines.iter().skip(1).map(|other| other.machine.clone());
    Some([status.machine.clone()?].into_iter().chain(others).collect())
}

#[cfg(test)]
mod tests {
    use labyard_api::MachineStatus;
    use serde_json::{Value, json};

    use super::super::{Target, diff};
    use super::*;

    fn change(action: Action, kind: &str, live: Value, spec: Value) -> Change {
        let target = Target {
            resource: crate::cluster::resource("labyard.dev/v1", kind),
            namespace: None,
            name: "a".into(),
        };
        let wanted = if spec.is_null() { spec } else { json!({"metadata": {"name": "a"}, "spec": spec}) };
        let fields = diff::fields(&live, &wanted, &wanted);
        Change { action, target, live, wanted, fields, warnings: Vec::new(), refusal: None }
    }

    fn create(kind: &str, spec: Value) -> Change {
        change(Action::Create, kind, Value::Null, spec)
    }

    /// A session with a machine, which is also in the class `a`.
    fn session(spec: Value) -> Value {
        let metadata = json!({"name": "a", "annotations": {names::CLASS_LABEL: "a"}});
        json!({"metadata": metadata, "spec": spec, "status": {"vmName": "vm", "machine": Machine::standard()}})
    }

    /// Each change's warnings, where the quota has this much left.
    fn warned<const N: usize>(left: Value, sessions: &[Value], mut changes: [Change; N]) -> [String; N] {
        let room = Room::new(vec![json!({"metadata": {"name": "q"}, "spec": {"hard": left}})], Vec::new());
        let sessions: Vec<_> = sessions.iter().map(|it| LabSession::deserialize(it).unwrap()).collect();
        let labs = [
            ("big", "machine: {memory: 8Gi}"),
            ("pair", "machines: [{name: a}, {name: b, machine: {memory: 8Gi}}]"),
        ];
        let labs = labs.map(|(name, spec)| Lab::new(name, serde_yaml::from_str(spec).unwrap())).into();
        Namespace { room, config: &Config::default(), labs, sessions: &sessions, now: Timestamp::UNIX_EPOCH }
            .warn(changes.iter_mut().collect());
        changes.map(|change| change.warnings.concat())
    }

    #[test]
    fn the_machines_of_one_plan_share_the_room() {
        let left = json!({"requests.memory": "8Gi"});
        let pool = || create("LabPool", json!({"size": 2}));
        assert_eq!(warned(left.clone(), &[], [pool(), create("LabSession", json!({}))]), ["", ""]);
        let short = "needs room for 2 machines, but quota q has requests.memory for 1";
        assert_eq!(warned(left.clone(), &[], [pool(), pool()]), ["", short]);
        let [big] = warned(left, &[], [create("LabSession", json!({"lab": "big"}))]);
        assert_eq!(big, "needs room for 1 machine, but quota q has requests.memory for 0");
    }

    #[test]
    fn the_machines_of_a_lab_fit_as_whole_sets() {
        let pool = |left| warned(left, &[], [create("LabPool", json!({"lab": "pair", "size": 2}))]);
        assert_eq!(pool(json!({"pods": "4", "requests.memory": "22Gi"})), [""]);
        assert_eq!(
            pool(json!({"pods": "3"})),
            ["needs room for 2 sets of 2 machines, but quota q has pods for 1"]
        );
        assert!(pool(json!({"requests.memory": "10Gi"}))[0].ends_with("requests.memory for 0"));

        let mut live = session(json!({"lab": "pair"}));
        let entry = |name: &str| MachineStatus::new(0, name.parse().unwrap(), Machine::standard());
        live["status"]["machines"] = json!([entry("a"), entry("b")]);
        let changes = [
            change(Action::Destroy, "LabSession", live.clone(), Value::Null),
            create("LabPool", json!({"size": 3})),
        ];
        assert!(warned(json!({"pods": "0"}), &[live], changes)[1].ends_with("pods for 2"));
    }

    #[test]
    fn what_the_plan_ends_makes_room() {
        let (full, live) = (json!({"pods": "0"}), [session(json!({"user": "ann"}))]);
        let replace = change(Action::Replace, "LabSession", live[0].clone(), json!({"user": "bo"}));
        assert_eq!(warned(full.clone(), &live, [replace]), [""]);
        let pool = json!({"metadata": {}, "spec": {"size": 2}, "status": {"spares": 2}});
        let changes =
            [create("LabSession", json!({})), change(Action::Destroy, "LabPool", pool, Value::Null)];
        assert_eq!(warned(full, &[], changes), ["", ""]);
    }

    #[test]
    fn a_class_needs_a_disk_for_each_new_member() {
        let with = |users: &[&str]| {
            let spec = json!({"lab": "intro", "members": Value::from_iter(users.iter().map(|user| json!({"user": user})))});
            let class = change(Action::Update, "LabClass", json!({}), spec);
            warned(json!({"persistentvolumeclaims": "1"}), &[session(json!({"user": "ann"}))], [class])
        };
        assert_eq!(with(&["ann", "bo"]), [""]);
        assert_eq!(
            with(&["ann", "bo", "cy"]),
            ["needs room for 2 machines, but quota q has persistentvolumeclaims for 1"]
        );
    }

    #[test]
    fn a_resume_needs_only_its_pod() {
        let live = [session(json!({"state": "Stopped"}))];
        let to = |state, left| {
            warned(
                left,
                &live,
                [change(Action::Update, "LabSession", live[0].clone(), json!({"state": state}))],
            )
        };
        assert_eq!(to("Running", json!({"secrets": "0"})), [""]);
        assert_eq!(to("Stopped", json!({"pods": "0"})), [""]);
        assert_eq!(
            to("Running", json!({"pods": "0"})),
            ["needs room for 1 machine, but quota q has pods for 0"]
        );
    }
}
