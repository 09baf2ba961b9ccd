//! The learner's ports. [`Listening`] says which are open, and [`Tunnels`] carries connections to them.

mod listening;
mod sockets;
mod tunnel;

pub use self::listening::Listening;
pub use self::sockets::own_port;
pub use self::tunnel::Tunnels;
