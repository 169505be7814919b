//! The messages between a node's agent and the gate, and the HTTP client that sends them.

mod client;
mod messages;
mod throttle;
mod tokens;

pub use self::client::{Client, ClientError, ciphers};
pub use self::messages::*;
pub use self::throttle::LogThrottle;
pub use self::tokens::{AGENT_TOKEN, IssuedToken, POD_TOKEN, TokenAnswer, TokenRequest};
