//! Who is in the guest's terminals to help. Everybody is told, whichever terminal they have open.

use labyard_protocol::Helper;
use tokio::sync::watch;

/// One entry for each connection of a helper.
#[derive(Clone, Default)]
pub struct Helpers(watch::Sender<Vec<Helper>>);

/// One connection's view of the helpers. If it is a helper's, they are listed for as long as this exists.
pub struct Presence {
    helpers: Helpers,
    own: Option<Helper>,
    changes: watch::Receiver<Vec<Helper>>,
    told: Option<Vec<Helper>>,
}

impl Helpers {
    /// An old client expects only output, so it is not told at the start that nobody is there.
    pub fn enter(&self, own: Option<Helper>, is_old_client: bool) -> Presence {
        if let Some(helper) = &own {
            self.0.send_modify(|helpers| helpers.push(helper.clone()));
        }
        Presence {
            helpers: self.clone(),
            own,
            changes: self.0.subscribe(),
            told: is_old_client.then(Vec::new),
        }
    }
}

impl Presence {
    /// The helpers, each once, as soon as they differ from what this last gave.
    pub async fn changed(&mut self) -> Option<Vec<Helper>> {
        loop {
            let mut helpers = Vec::new();
            for helper in self.changes.borrow_and_update().iter() {
                if !helpers.contains(helper) {
                    helpers.push(helper.clone());
                }
            }
            if self.told.as_ref() != Some(&helpers) {
                return Some(self.told.insert(helpers).clone());
            }
            self.changes.changed().await.ok()?;
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let Some(own) = &self.own else { return };
        self.helpers.0.send_modify(|helpers| {
            if let Some(index) = helpers.iter().rposition(|helper| helper == own) {
                helpers.remove(index);
            }
        });
    }
}
