//! All the I/O for a holder's machines: observe each, carry out its [`Boot`]'s actions, and keep its guest watched.
//! Sessions and spares share this, and the decisions are all in `labyard-machine`.

mod apply;
mod assets;
mod consoles;
mod guests;
mod objects;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Client;
use labyard_api::{Finding, OwnedKind, PrivateNetwork, Reason};
use labyard_content::scripts;
use labyard_machine::boot::{Assessment, Boot, Observed, State, Step, assess_together};
use labyard_machine::drift::Drifted;
use labyard_machine::objects::Desired;
use labyard_machine::{Installation, Key, guest, problems};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use self::apply::Applier;
use self::guests::{Contact, Guests, Heard, LOG_PATIENCE};
pub use self::objects::{Index, Objects};
use crate::key::SigningKey;
use crate::runtime::api::Error;

/// When a guest last asked this replica for an agent that it does not have.
#[derive(Default)]
pub struct MissingAgentRequests(Mutex<Option<Instant>>);

impl MissingAgentRequests {
    /// Such a guest asks every second or so, of one replica or another.
    const RECENT: Duration = Duration::from_secs(30);

    pub fn note(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    fn are_recent(&self) -> bool {
        self.0.lock().is_some_and(|last| last.elapsed() < Self::RECENT)
    }
}

pub struct Machines {
    installation: Arc<Installation>,
    key: Arc<SigningKey>,
    missing_agent_requests: Arc<MissingAgentRequests>,
    pub objects: Objects,
    pub guests: Guests,
}

/// A machine after a reconcile.
pub struct Reconciled {
    pub observed: Observed,
    pub assessment: Assessment,
    pub repaired: Vec<Drifted>,
    /// The end of the log of the stage that was running when the start deadline passed.
    pub overdue_log: Option<String>,
}

/// A holder's machines after a reconcile, in their order.
#[derive(Default)]
pub struct Outcome {
    pub machines: Vec<Reconciled>,
    pub network: Option<PrivateNetwork>,
}

impl Machines {
    /// `changes` receives the VMs whose holder should look at them again.
    pub fn new(
        client: &Client,
        installation: Arc<Installation>,
        key: Arc<SigningKey>,
        missing_agent_requests: Arc<MissingAgentRequests>,
        changes: mpsc::UnboundedSender<Key>,
    ) -> Self {
        let objects = Objects::new(client, &installation.config.namespaces);
        Self {
            guests: Guests::new(client.clone(), installation.clone(), changes),
            installation,
            key,
            missing_agent_requests,
            objects,
        }
    }

    /// Takes a holder's machines as far as they can go now. A request that fails is returned beside the result, which
    /// mentions it; `is_failing` says whether that has been going on. Only a lost race gives no result at all.
    pub async fn reconcile(
        &self,
        machines: &[(&Desired, Boot<'_>)],
        is_failing: bool,
    ) -> Result<(Outcome, Option<Error>), Error> {
        let (mut appliers, mut failure, mut away) = (Vec::new(), None, None);
        for &(desired, boot) in machines {
            let observed = Observed { error: Option::clone(&away), ..self.observe(desired) };
            let mut applier = Applier { machines: self, desired, boot, observed, repaired: Vec::new() };
            for step in Step::ALL {
                let Some(action) = boot.action(step, &applier.observed).filter(|_| away.is_none()) else {
                    continue;
                };
                match applier.apply(action).await {
                    Ok(()) => {}
                    Err(Error::Stale) => return Err(Error::Stale),
                    Err(error) => {
                        let finding =
                            applier.observed.error.get_or_insert_with(|| describe(&error, is_failing));
                        // One object's trouble must not keep the network from closing. An API server that is away stops all.
                        away = (!error.is_answer()).then(|| finding.clone());
                        failure.get_or_insert(error);
                    }
                }
            }
            appliers.push(applier);
        }
        let seen: Vec<_> = appliers.iter().map(|applier| (applier.boot, &applier.observed)).collect();
        let (assessments, network) = assess_together(&seen, |index| self.token(&machines[index].0.key));
        let mut outcome = Outcome { machines: Vec::new(), network };
        for (Applier { desired, boot, observed, repaired, .. }, assessment) in
            appliers.into_iter().zip(assessments)
        {
            self.watch_guest(&desired.key, &boot, &observed, &assessment);
            let overdue_log = match assessment.state {
                State::Overdue(_) if !boot.record.has_failed => {
                    self.running_stages_log(&desired.key, &observed).await
                }
                _ => None,
            };
            outcome.machines.push(Reconciled { observed, assessment, repaired, overdue_log });
        }
        Ok((outcome, failure))
    }

    fn observe(&self, Desired { key, holder, machine }: &Desired) -> Observed {
        let vm = self.objects.vm(key).filter(|vm| vm.meta.is_owned_by(&holder.uid));
        let is_live = vm.as_ref().is_some_and(|vm| !vm.meta.is_terminating);
        let child = |kind| self.objects.cache(kind).get(key).filter(|_| is_live);
        let instance = self.objects.instances.get(key).as_deref().cloned();
        let heard =
            instance.as_ref().map(|instance| self.guests.heard(key, &instance.uid)).unwrap_or_default();
        let secret = child(OwnedKind::Secret);
        let outdated = secret.as_ref().and_then(|secret| secret.outdated_instance());
        let claim = child(OwnedKind::PersistentVolumeClaim).filter(|_| machine.is_persistent());
        Observed {
            has_secret: secret.is_some(),
            address: child(OwnedKind::Service).and_then(|service| service.address()),
            disk_uid: claim.map(|claim| claim.meta.uid.clone()),
            has_outdated_user_data: instance.as_ref().is_some_and(|instance| outdated == Some(&instance.uid)),
            may_lack_agent: matches!(heard, Heard::NoAnswer(_)) && self.missing_agent_requests.are_recent(),
            console: if let Heard::NoAnswer(console) = &heard { console.clone() } else { None },
            guest: if let Heard::Report(report) = heard { Some(report) } else { None },
            vm,
            instance,
            ..Observed::default()
        }
    }

    fn watch_guest(&self, key: &Key, boot: &Boot<'_>, observed: &Observed, assessment: &Assessment) {
        let goal = assessment.goal.clone().and_then(|goal| Some((self.contact(key)?, goal)));
        let (Some(mut goal), Some(vm), Some(instance)) = (goal, &observed.vm, &observed.instance) else {
            return self.guests.stop_watching(key);
        };
        // The boot decides whether there is a setup. The lab's files and shell are part of its script.
        if let Some((setup, (lab, index))) = goal.1.setup.as_mut().zip(boot.lab_to_set_up(observed)) {
            setup.script = scripts::setup_on(&lab.spec, index).unwrap_or_default();
        }
        let evidence = vm.is_running().then(|| vm.annotations.of(&instance.uid).isolation);
        self.guests.set_goal(key, &instance.uid, goal, evidence);
    }

    /// A stage that runs out of time has no failure of its own to report, and its guest is about to be deleted.
    async fn running_stages_log(&self, key: &Key, observed: &Observed) -> Option<String> {
        let (stage, contact) = (observed.guest.as_ref()?.running_stage()?, self.contact(key)?);
        let log = contact.agent().with_patience(LOG_PATIENCE).log(stage).await.ok()?;
        Some(guest::log_tail(&log, &contact.token))
    }

    pub fn contact(&self, vm: &Key) -> Option<Contact> {
        let address = self.objects.cache(OwnedKind::Service).get(vm)?.address()?;
        Some(Contact { address: SocketAddr::new(address, labyard_protocol::PORT), token: self.token(vm) })
    }

    /// The token in an intact Secret wins, so that running guests outlive the loss of the operator's key.
    fn token(&self, vm: &Key) -> String {
        let secret = self.objects.cache(OwnedKind::Secret).get(vm);
        secret.and_then(|secret| secret.token().map(str::to_owned)).unwrap_or_else(|| self.key.token(vm))
    }
}

/// A failed request is a problem for somebody only once it has lasted.
fn describe(error: &Error, is_lasting: bool) -> Finding {
    match is_lasting {
        true => problems::api_error(error),
        false => {
            Finding::no(Reason::Starting, "A request to the API server failed, and is being made again.")
        }
    }
}
