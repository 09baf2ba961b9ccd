//! Which change wakes which reconcile, and at what priority.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use labyard_api::{LabClass, LabPool, LabSession, OwnedKind, Phase, names};
use labyard_machine::Key;
use labyard_machine::objects::KINDS;
use labyard_machine::observed::{Meta, ObservedObject};

use crate::machine::Index;
use crate::pool::BATCH;
use crate::resources::{Group, Store, Stored, class_of};
use crate::runtime::cache::{Cache, Summary};
use crate::runtime::queue::Lane;
use crate::runtime::queue::Priority::{Normal, Urgent};
use crate::session::{self, slots};
use crate::{class, lti};

/// Whoever writes a result writes its summary next, and the operator does so only if they could not.
const SUMMARY_DELAY: Duration = Duration::from_secs(1);

pub struct Lanes {
    pub sessions: Arc<Lane>,
    pub pools: Arc<Lane>,
    /// Keyed by VM.
    pub spares: Arc<Lane>,
    pub classes: Arc<Lane>,
    pub events: Arc<Lane>,
    /// Keyed by member of an LTI activity.
    pub scores: Arc<Lane>,
    /// Keyed by class.
    pub rosters: Arc<Lane>,
    /// One for each of the configured webhooks, keyed by session.
    pub webhooks: Vec<Arc<Lane>>,
}

impl Lanes {
    pub fn all(&self) -> impl Iterator<Item = &Arc<Lane>> {
        [&self.sessions, &self.pools, &self.spares, &self.classes, &self.events, &self.scores, &self.rosters]
            .into_iter()
            .chain(&self.webhooks)
    }
}

pub struct Triggers {
    pub session: Arc<session::Context>,
    pub pools: Arc<Store<LabPool>>,
    pub lanes: Lanes,
}

/// Is given the key of an object that has changed, and the object before and after.
type Listener<T> = fn(&Triggers, &Key, Option<&T>, Option<&T>);

impl Triggers {
    pub fn listen(session: Arc<session::Context>, pools: Arc<Store<LabPool>>, lanes: Lanes) -> Arc<Self> {
        let this = Arc::new(Self { session, pools, lanes });
        let objects = &this.session.machines.objects;
        this.on(&this.session.sessions.cache, Self::session_changed);
        this.on(&this.session.labs.cache, |this, key, _, _| this.lab_changed(key));
        this.on(&this.session.classes.cache, Self::class_changed);
        this.on(&this.pools.cache, |this, key, old, new| {
            this.pool_changed(key, new.filter(|_| old.is_none_or(|old| names::is_paused(old.meta()))))
        });
        this.on(&this.session.results.cache, |this, key, _, _| {
            this.lanes.sessions.add_after(key.clone(), SUMMARY_DELAY);
            this.session.sessions.valid(key).iter().for_each(|session| this.wake_score(session));
        });
        this.on(&objects.instances, |this, key, old, new| {
            if old != new {
                this.wake_holder(key);
            }
        });
        for kind in KINDS {
            let listener: Listener<ObservedObject> =
                if kind == OwnedKind::VirtualMachine { Self::vm_changed } else { Self::child_changed };
            this.on(objects.cache(kind), listener);
        }
        this
    }

    fn on<T: Summary>(self: &Arc<Self>, cache: &Cache<T>, listener: Listener<T>) {
        let this = Arc::downgrade(self);
        cache.on_change(move |key, old, new| {
            this.upgrade().iter().for_each(|this| listener(this, key, old, new))
        });
    }

    /// After a cache has listed its kind again, or KubeVirt or a namespace has come or gone.
    pub fn wake_all(&self) {
        for stored in self.session.sessions.cache.all() {
            self.wake_session(&Key::of(stored.meta()));
            stored.valid().into_iter().for_each(|session| self.wake_score(session));
            // A class that has been deleted is known only by its sessions.
            class_of(stored.meta()).into_iter().for_each(|class| self.lanes.classes.add(class, Normal));
        }
        for key in self.session.classes.cache.keys() {
            self.lanes.rosters.add(key.clone(), Normal);
            self.lanes.classes.add(key, Normal);
        }
        for pool in self.pools.cache.all() {
            self.pool_changed(&Key::of(pool.meta()), Some(&pool));
        }
    }

    /// A session is urgent while it has an edit to take in, or is on its way to Ready.
    fn wake_session(&self, key: &Key) {
        let is_on_its_way = |session: Arc<LabSession>| {
            !session.is_observed() || matches!(session.phase(), Phase::Starting | Phase::Provisioning)
        };
        let is_urgent = self.session.sessions.valid(key).is_some_and(is_on_its_way);
        self.lanes.sessions.add(key.clone(), if is_urgent { Urgent } else { Normal });
    }

    fn wake_score(&self, session: &LabSession) {
        lti::member_key(session).into_iter().for_each(|member| self.lanes.scores.add(member, Normal));
    }

    fn wake_next_in_line(&self, namespace: &str) {
        self.session.next_in_line(namespace).into_iter().for_each(|key| self.lanes.sessions.add(key, Urgent));
    }

    /// Queues the session or pool that holds the VM of this name.
    pub fn wake_holder(&self, vm: &Key) {
        self.session.machines.objects.vm(vm).iter().for_each(|vm| self.wake_owner(&vm.meta));
    }

    fn wake_owner(&self, vm: &Meta) {
        if let Some(session) = vm.owner_of_kind("LabSession") {
            self.wake_session(&vm.key.sibling(&session.name));
        } else if let Some(pool) = vm.owner_of_kind("LabPool") {
            self.lanes.spares.add(vm.key.clone(), Normal);
            self.lanes.pools.add_after(vm.key.sibling(&pool.name), BATCH);
        }
    }

    fn session_changed(&self, key: &Key, old: Option<&Stored<LabSession>>, new: Option<&Stored<LabSession>>) {
        self.wake_session(key);
        let classes = [old, new].into_iter().flatten().filter_map(|session| class_of(session.meta()));
        let [old, new] = [old, new].map(|stored| stored.and_then(Stored::valid));
        if old.zip(new).is_none_or(|(old, new)| class::is_affected(old, new)) {
            classes.for_each(|class| self.lanes.classes.add_after(class, BATCH));
        }
        [old, new].into_iter().flatten().for_each(|session| self.wake_score(session));
        let [owed, owes] = [old, new].map(|session| Some(&session?.status.as_ref()?.notifications));
        if owed != owes || old.is_some_and(|old| names::is_paused(&old.metadata)) {
            self.lanes.webhooks.iter().for_each(|lane| lane.add(key.clone(), Normal));
        }
        let [counted, counts] =
            [old, new].map(|session| session.is_some_and(|session| slots::is_counted(session)));
        if (counted && !counts) || new.is_none() {
            self.wake_next_in_line(&key.namespace);
        }
    }

    fn lab_changed(&self, lab: &Key) {
        for session in self.session.sessions.find(Group::Lab(lab)) {
            self.wake_session(&Key::of(&session.metadata));
        }
        self.pools
            .valid_in(&lab.namespace)
            .iter()
            .for_each(|pool| self.lanes.pools.add(Key::of(&pool.metadata), Normal));
    }

    /// `appeared` is given when the pool is new to the cache or was paused. Its spares were left alone until then.
    fn pool_changed(&self, key: &Key, appeared: Option<&Stored<LabPool>>) {
        self.lanes.pools.add(key.clone(), Normal);
        if let Some(uid) = appeared.and_then(|pool| pool.meta().uid.as_deref()) {
            let spares = self.session.machines.objects.vms_by(Index::Owner(uid));
            spares.iter().for_each(|vm| self.lanes.spares.add(vm.meta.key.clone(), Normal));
        }
    }

    fn class_changed(&self, key: &Key, old: Option<&Stored<LabClass>>, new: Option<&Stored<LabClass>>) {
        let end = |class: &Stored<LabClass>| class.valid().and_then(|class| class.spec.end());
        if old.is_some() && old.map(end) != new.map(end) {
            self.session.availability.note_class_edit(key, new.map(|_| Timestamp::now()));
        }
        self.lanes.classes.add(key.clone(), Normal);
        self.lanes.rosters.add_after(key.clone(), BATCH);
        let [was, is] = [old, new].map(|class| Some(&**class?.valid()?));
        if lti::class_affects_scores(was, is) {
            self.session.sessions.find(Group::Class(key)).iter().for_each(|member| self.wake_score(member));
        }
        // Members' lifetimes and retention depend on the class's times.
        let times = |class: Option<&Stored<LabClass>>| {
            class?.valid().map(|class| (class.spec.start(), class.spec.end()))
        };
        if times(old) != times(new) {
            self.session
                .sessions
                .find(Group::Class(key))
                .iter()
                .for_each(|member| self.wake_session(&Key::of(&member.metadata)));
        }
    }

    fn vm_changed(&self, key: &Key, old: Option<&ObservedObject>, new: Option<&ObservedObject>) {
        if new.is_none() {
            self.session.machines.guests.stop_watching(key);
        }
        [old, new].into_iter().flatten().for_each(|vm| self.wake_owner(&vm.meta));
        let [was_active, is_active] =
            [old, new].map(|vm| vm.and_then(ObservedObject::vm).is_some_and(|vm| slots::is_active(vm)));
        if (was_active && !is_active) || new.is_none() {
            self.wake_next_in_line(&key.namespace);
        }
    }

    /// Every other object has its VM's name, but for two policies. A kept disk has no VM, but a session.
    fn child_changed(&self, key: &Key, old: Option<&ObservedObject>, new: Option<&ObservedObject>) {
        for child in [old, new].into_iter().flatten() {
            self.wake_owner(&child.meta);
            if let Some(vm) = child.meta.owner_of_kind("VirtualMachine").filter(|vm| vm.name != key.name) {
                self.wake_holder(&key.sibling(&vm.name));
            }
        }
        if key.name == names::NAMESPACE_POLICY {
            self.session
                .machines
                .objects
                .vms_in(&key.namespace)
                .iter()
                .for_each(|vm| self.wake_owner(&vm.meta));
        } else {
            self.wake_holder(key);
        }
    }
}
