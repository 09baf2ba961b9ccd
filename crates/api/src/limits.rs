//! The stated limits on resources. The schemas enforce all but [`LAB_BYTES`] and [`ASSET_BYTES`]; tools use them to refuse input early.

/// Steps in one lab.
pub const STEPS: usize = 50;
/// Machines in one lab.
pub const MACHINES: usize = 5;
/// Characters in a setup script or a check library.
pub const SCRIPT: usize = 256 * 1024;
/// Characters in a machine's install script, which every VM holds a copy of.
pub(crate) const INSTALL: usize = 16 * 1024;
/// Characters in one step's check.
pub const CHECK: usize = 64 * 1024;
/// Characters in an intro, a task or a hint.
pub const TEXT: usize = 32 * 1024;
/// Characters in a title.
pub(crate) const TITLE: usize = 200;
/// Characters in a lab's description.
pub const DESCRIPTION: usize = 500;
/// Points for one step.
pub const POINTS: u32 = 1000;
/// Choices in one quiz, characters in each, and the most tries that it can allow.
pub const CHOICES: usize = 20;
pub const CHOICE: usize = 2000;
pub(crate) const TRIES: u32 = 100;
/// Entries in a lab's `files`, and its images.
pub const FILES: usize = 200;
pub const IMAGES: usize = 200;
/// Entries in a lab's `ports`.
pub const PORTS: usize = 10;
/// Characters in the path of an asset or an image.
pub const PATH: usize = 1024;
/// Bytes of one lab's assets and images in all, before they are packed.
pub const ASSET_BYTES: usize = 16 << 20;
/// Translations of one lab.
pub(crate) const TRANSLATIONS: usize = 16;
/// Bytes in a whole Lab as JSON, which must fit in one etcd value. The CLI checks this, as no schema can.
pub const LAB_BYTES: usize = 1024 * 1024;
/// Characters in a `user`.
pub const USER: usize = 256;
/// Characters in the message of a step's result or of a condition.
pub const MESSAGE: usize = 4096;
/// The least and the most memory of a machine.
pub const MEMORY: [&str; 2] = ["256Mi", "1Ti"];
/// The least and the most capacity of a data disk.
pub(crate) const DISK: [&str; 2] = ["1G", "16Ti"];
/// Members of one class.
pub const MEMBERS: usize = 3000;
/// Characters in a learning platform's URL, and in one of its IDs.
pub const LTI_URL: usize = 2048;
pub const LTI_ID: usize = 255;
/// Deployments and `frameOrigins` of one LtiRegistration.
pub const LTI_DEPLOYMENTS: usize = 1000;
pub const LTI_FRAME_ORIGINS: usize = 8;
/// Spares in one pool.
pub(crate) const POOL_SIZE: u32 = 5000;
/// Characters in a member's name or group, and in a session's `reference`.
pub const LABEL: usize = 128;
/// Characters in the reason for an override.
pub const REASON: usize = 500;
/// Overrides of one session, undone ones included.
pub const OVERRIDES: usize = 100;
/// Attempts that one result lists, and bytes of their text. Beyond either, the oldest become counts.
pub const ATTEMPTS: usize = 300;
pub(crate) const ATTEMPT_BYTES: usize = 64 * 1024;
