//! What the `labyard` command and the gateway share as clients of the Kubernetes API.
//!
//! [`Sessions`] starts a session and writes a [`Change`] to it. [`Edit`] decides which change stopping, resuming,
//! resetting, ending or extending needs. [`decode`] keeps one malformed object from hiding the others, and
//! [`wire`] has the gateway's requests and replies. [`audit`] reads a cluster for `labyard drift`, and
//! [`console`] a guest's serial console. [`Sessions`] also writes [`results`], edits [`classes`], readmits their
//! members and erases a user.

pub mod audit;
pub mod blob_cache;
pub mod blobs;
mod change;
pub mod classes;
pub mod console;
pub mod decode;
mod erase;
mod error;
mod history;
mod launch;
mod lifecycle;
mod machines;
mod readmit;
mod refusal;
mod resend;
pub mod results;
mod retry;
mod sessions;
mod settings;
mod start;
mod update;
pub mod wire;

pub use change::Change;
pub use error::Error;
pub use lifecycle::Edit;
pub use machines::machine_index;
pub use refusal::Refusal;
pub use sessions::Sessions;
pub use settings::read_config;
pub use start::Started;

/// Chooses the cryptography for every TLS connection of this process. It can be called again.
pub fn choose_tls() {
    #[allow(deprecated, reason = "kube brings ring, and one provider is enough")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
