//! Guest watchers: one task for each guest that boots or is on a private network, which makes the calls of its [`Conversation`].
//!
//! Guests are slow and untrusted, so no reconcile waits for one to boot. A reconcile sets the watcher's goal and
//! reads its report, and a change in the report wakes whoever holds the VM.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use kube::Client;
use labyard_api::names::{CANARY_PORT, CONTROL_PORT};
use labyard_machine::guest::{Call, Console, Conversation, DIALS, Evidence, Goal, Greetings, Reply, Report};
use labyard_machine::{Installation, Key};
use labyard_protocol::{Agent, Dial, Error};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use super::assets::{self, Assets};
use super::consoles::Consoles;

const LONG_POLL: Duration = Duration::from_secs(25);
pub(super) const LOG_PATIENCE: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LAST_RETRY: Duration = Duration::from_secs(1);

/// How to reach a guest's agent.
#[derive(Clone, PartialEq, Eq)]
pub struct Contact {
    pub address: SocketAddr,
    pub token: String,
}

impl Contact {
    pub fn agent(&self) -> Agent {
        Agent::new(self.address, &self.token)
    }
}

/// What a watcher has had from its guest's agent.
#[derive(Clone, Default)]
pub enum Heard {
    #[default]
    NotAsked,
    /// With its serial console, once that has been read.
    NoAnswer(Option<Arc<Console>>),
    Report(Arc<Report>),
}

/// Dropping this ends its tasks.
struct Watcher {
    instance: String,
    goal: watch::Sender<(Contact, Goal)>,
    heard: Arc<Mutex<Heard>>,
    _console: AbortOnDropHandle<()>,
}

pub struct Guests {
    installation: Arc<Installation>,
    pub assets: Arc<Assets>,
    consoles: Arc<Consoles>,
    watchers: Mutex<HashMap<Key, Watcher>>,
    /// Receives the VMs whose report has changed.
    changes: mpsc::UnboundedSender<Key>,
}

impl Guests {
    pub fn new(client: Client, installation: Arc<Installation>, changes: mpsc::UnboundedSender<Key>) -> Self {
        let assets = Arc::new(Assets::new(client.clone()));
        let consoles = Arc::new(Consoles::new(client, installation.clone()));
        Self { installation, assets, consoles, watchers: Mutex::default(), changes }
    }

    pub fn heard(&self, vm: &Key, instance: &str) -> Heard {
        let watchers = self.watchers.lock();
        let watcher = watchers.get(vm).filter(|watcher| watcher.instance == instance);
        watcher.map(|watcher| watcher.heard.lock().clone()).unwrap_or_default()
    }

    /// Gives the instance's watcher a goal. If it has no watcher and `evidence` is given, starts one from that.
    pub fn set_goal(&self, vm: &Key, instance: &str, goal: (Contact, Goal), evidence: Option<Evidence>) {
        let mut watchers = self.watchers.lock();
        if let Some(watcher) = watchers.get(vm).filter(|watcher| watcher.instance == instance) {
            watcher.goal.send_if_modified(|old| std::mem::replace(old, goal) != *old);
        } else if let Some(evidence) = evidence {
            let conversation = Conversation::new(&goal.0.token, evidence, &self.installation.config);
            let heard = Arc::<Mutex<Heard>>::default();
            let _console = self.follow_console(vm, instance, &goal.0.token, heard.clone());
            let (goal, goals) = watch::channel(goal);
            let (slot, changes, key) = (heard.clone(), self.changes.clone(), vm.clone());
            let publish = move |report: Option<&Report>| {
                let mut slot = slot.lock();
                match (report, &*slot) {
                    (None, Heard::NotAsked) => *slot = Heard::NoAnswer(None),
                    (None, _) => {}
                    (Some(report), Heard::Report(known)) if **known == *report => {}
                    (Some(report), _) => {
                        *slot = Heard::Report(Arc::new(report.clone()));
                        changes.send(key.clone()).ok();
                    }
                }
            };
            let context = Context {
                operator: self.installation.address,
                namespace: vm.namespace.clone(),
                assets: self.assets.clone(),
            };
            tokio::spawn(converse(conversation, goals, context, publish));
            watchers.insert(vm.clone(), Watcher { instance: instance.to_owned(), goal, heard, _console });
        }
    }

    /// Adds the console to `heard` until the agent answers. Only a change of its diagnosis wakes the holder.
    fn follow_console(
        &self,
        vm: &Key,
        instance: &str,
        token: &str,
        heard: Arc<Mutex<Heard>>,
    ) -> AbortOnDropHandle<()> {
        let (consoles, changes) = (self.consoles.clone(), self.changes.clone());
        let (vm, instance, token) = (vm.clone(), instance.to_owned(), token.to_owned());
        AbortOnDropHandle::new(tokio::spawn(async move {
            let is_needed = || !matches!(*heard.lock(), Heard::Report(_));
            let publish = |console: Console| {
                if let Heard::NoAnswer(known) = &mut *heard.lock() {
                    if known.as_ref().and_then(|known| known.trouble.as_ref()) != console.trouble.as_ref() {
                        changes.send(vm.clone()).ok();
                    }
                    *known = Some(Arc::new(console));
                }
            };
            consoles.follow((&vm, &instance), &token, is_needed, publish).await;
        }))
    }

    pub fn stop_watching(&self, vm: &Key) {
        self.watchers.lock().remove(vm);
    }

    /// Queues the session or pool that holds this VM.
    pub fn wake_holder(&self, vm: &Key) {
        self.changes.send(vm.clone()).ok();
    }
}

/// What a watcher's calls need besides the guest.
struct Context {
    operator: IpAddr,
    namespace: String,
    assets: Arc<Assets>,
}

async fn converse(
    mut conversation: Conversation,
    mut goals: watch::Receiver<(Contact, Goal)>,
    context: Context,
    publish: impl Fn(Option<&Report>),
) {
    let mut backoff = Duration::ZERO;
    loop {
        let (contact, goal) = goals.borrow_and_update().clone();
        let next = conversation.next_call(&goal);
        let exchange = async {
            let Some((pause, call)) = next else { return std::future::pending().await };
            if !pause.max(backoff).is_zero() {
                sleep(pause.max(backoff)).await;
            }
            // Boxed, so that thousands of resting watchers do not each reserve room for an HTTP exchange.
            Box::pin(make_call(&contact.agent(), call, &goal, &context)).await
        };
        // A new goal cancels the call, so a round of dials counts only if egress was closed all through it.
        let reply = tokio::select! {
            biased;
            changed = goals.changed() => if changed.is_ok() { continue } else { return },
            reply = exchange => reply,
        };
        match reply {
            Ok(reply) => {
                backoff = Duration::ZERO;
                conversation.record(reply, Timestamp::now());
            }
            Err(error) => {
                debug!(address = %contact.address, %error, "the agent did not answer");
                backoff = (backoff * 2).clamp(FIRST_RETRY, LAST_RETRY);
            }
        }
        publish(conversation.report());
    }
}

async fn make_call(agent: &Agent, call: Call, goal: &Goal, context: &Context) -> Result<Reply, Error> {
    match call {
        Call::ReadState => {}
        Call::Seal => agent.seal().await?,
        Call::Join(join) => agent.join(&join).await?,
        Call::RunSetup(mut setup) => {
            if let Some(blob) = &goal.assets {
                match context.assets.read(&context.namespace, blob).await {
                    Ok(bytes) => setup = assets::upload(agent, bytes, setup).await?,
                    Err(finding) => return Ok(Reply::NoAssets(finding)),
                }
            }
            agent.setup(&setup).await?;
        }
        Call::AwaitChange(revision) => return agent.state_after(revision, LONG_POLL).await.map(Reply::State),
        Call::ReadLog(stage) => {
            // A failure is reported even if its log cannot be had.
            let log = agent.clone().with_patience(LOG_PATIENCE).log(&stage).await.unwrap_or_default();
            let peers = goal.join.iter().flat_map(|join| &join.machines);
            return Ok(Reply::Log(peers.fold(log, |log, peer| log.replace(&peer.token, "[token]"))));
        }
        Call::Dial { timeout } => {
            let greeted = async |port| {
                let timeout_millis = timeout.as_millis().try_into().unwrap_or(u64::MAX);
                let dial = Dial { address: SocketAddr::new(context.operator, port), timeout_millis };
                let outcomes = try_join_all((0..DIALS).map(|_| agent.dial(&dial))).await?;
                Ok::<_, Error>(outcomes.iter().filter(|outcome| outcome.reached).count())
            };
            let (control, canary) = tokio::try_join!(greeted(CONTROL_PORT), greeted(CANARY_PORT))?;
            return Ok(Reply::Dialled(Greetings { canary, control }, agent.state().await?));
        }
    }
    agent.state().await.map(Reply::State)
}
