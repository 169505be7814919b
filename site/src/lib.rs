//! What poolproof keeps on disk: the site folder and key files.

mod evidence;
mod files;
mod folder;
mod keys;
mod policies;
mod scaffold;

pub use files::{NewFiles, read_limited, read_source, replace_text};
pub use folder::{CONFIG_FILE, Site, SiteFiles};
pub use keys::{KeyPair, read_chain, read_public_key, read_signing_key};
pub use policies::Location;
pub use scaffold::Scaffold;
