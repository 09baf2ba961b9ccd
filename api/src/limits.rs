//! The stated limits on resources. The schemas enforce them; tools use them to refuse input early.

/// Steps in one lab.
pub const STEPS: usize = 50;
/// Characters in a setup script or a check library.
pub const SCRIPT: usize = 256 * 1024;
/// Characters in one step's check.
pub const CHECK: usize = 64 * 1024;
/// Characters in an intro, a task or a hint.
pub const TEXT: usize = 32 * 1024;
/// Characters in a title.
pub const TITLE: usize = 200;
/// Translations of one lab.
pub const TRANSLATIONS: usize = 16;
/// Bytes in a whole Lab as JSON, which must fit in one etcd value.
pub const LAB_BYTES: usize = 1024 * 1024;
/// Characters in a `user`.
pub const USER: usize = 256;
/// Characters in the message of a step's result or of a condition.
pub const MESSAGE: usize = 4096;
/// Members of one class.
pub const MEMBERS: usize = 3000;
/// Spares in one pool.
pub const POOL_SIZE: u32 = 5000;
