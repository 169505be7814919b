//! What poolproof keeps on disk: the site folder and key files.

mod evidence;
mod files;
mod folder;
mod keys;
mod scaffold;

pub use files::{NewFiles, read_limited, read_source};
pub use folder::{CONFIG_FILE, Site};
pub use keys::{KeyPair, read_chain, read_public_key, read_signing_key};
pub use scaffold::Scaffold;
