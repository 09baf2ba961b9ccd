//! An activity's class, which its first launch makes and its learners join.
//!
//! A room launches all at once, and a class is one object. So all who arrive during a write share the next one.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{LabClass, LabClassSpec, LtiActivity, Member, limits, names};
use labyard_lti::launch::Visit;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::directory::Platform;
use super::page::{Reason, Refusal};
use crate::Gateway;
use crate::cache::{Kind, SharedRead};
use crate::limits::Expires;

#[derive(Default)]
pub struct Joining {
    /// They stay until they are written, so a request that is dropped in mid-write loses nobody else's place.
    waiting: Mutex<Vec<Member>>,
    writes: SharedRead<Result<Arc<LabClass>, Refusal>>,
}

impl Expires for Joining {
    fn has_expired(&self, _: Instant) -> bool {
        true
    }
}

/// The visit's class, with what the launch says of the activity, and with the visitor on its roster if they learn.
pub async fn join(
    gateway: &Gateway,
    platform: &Platform,
    visit: &Visit,
    learns: bool,
) -> Result<Arc<LabClass>, Refusal> {
    let (namespace, name) = (platform.namespace.as_str(), visit.class());
    let member = Vec::from_iter(learns.then(|| visit.member.clone()));
    let cached = || LabClass::watched(&gateway.access.cache(namespace)).get(&name).and_then(Result::ok);
    let class = match cached().filter(|class| changes(class, visit, &member, Timestamp::now()).is_none()) {
        Some(class) => class,
        None => {
            let joining =
                gateway.lti.joining.of((namespace.into(), name.clone()), Instant::now(), Joining::default);
            joining.waiting.lock().extend(member);
            let write = async {
                let store = platform.store(gateway);
                if cached().is_none() {
                    store.create_class(&new_class(visit)).await?;
                }
                let members = joining.waiting.lock().clone();
                let change = |class: &LabClass| Ok(changes(class, visit, &members, Timestamp::now()));
                let class = store.sessions().update_class(&name, change).await?;
                joining.waiting.lock().drain(..members.len());
                Ok(Arc::new(class))
            };
            joining.writes.get(&name, async { Ok::<_, Refusal>(write.await) }).await??
        }
    };
    let why = match class.member(&visit.member.user) {
        _ if !visit.is_in(&class) => format!("the LabClass {name} is not this activity's; delete it"),
        None if learns && class.has_ended(Timestamp::now()) => "the class has ended".to_owned(),
        None if learns => format!("a class has at most {} members", limits::MEMBERS),
        _ => return Ok(class),
    };
    Err(Reason::Closed.because(why))
}

fn new_class(visit: &Visit) -> LabClass {
    let (lab, lti) = (visit.lab.clone(), Some((*visit.activity).clone()));
    let spec = LabClassSpec { lab, members: Vec::new(), machine: None, starts_at: None, ends_at: None, lti };
    LabClass::new(&visit.class(), spec)
}

/// The merge patch, if one is needed. What a launch leaves out, such as a name, stays as it was.
fn changes(class: &LabClass, visit: &Visit, arrivals: &[Member], now: Timestamp) -> Option<Value> {
    let stored = class.spec.lti.as_ref().filter(|_| visit.is_in(class))?;
    let (mut patch, given) = (json!({}), &*visit.activity);
    let latest = |field: fn(&LtiActivity) -> &Option<String>| field(given).clone().or(field(stored).clone());
    let activity = LtiActivity {
        title: latest(|it| &it.title),
        line_item: latest(|it| &it.line_item),
        line_items: latest(|it| &it.line_items),
        roster_url: latest(|it| &it.roster_url),
        ..stored.clone()
    };
    if activity != *stored {
        patch["spec"]["lti"] = json!(activity);
    }
    let mut members = class.spec.members.clone();
    for arrival in arrivals {
        match members.iter().position(|member| member.user == arrival.user) {
            Some(known) if arrival.name.is_some() => members[known].name.clone_from(&arrival.name),
            None if members.len() < limits::MEMBERS && !class.has_ended(now) => members.push(arrival.clone()),
            _ => {}
        }
    }
    if members != class.spec.members {
        patch["spec"]["members"] = json!(members);
    }
    // Links sign the identity, so any backup tool must carry it.
    if names::annotation(&class.metadata, names::IDENTITY).is_none() {
        patch["metadata"]["annotations"][names::IDENTITY] = json!(class.uid());
    }
    (patch != json!({})).then_some(patch)
}
