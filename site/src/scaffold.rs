//! A new site.

use std::path::Path;

use poolproof_engine::envelope::Algorithm;
use poolproof_engine::evidence::{PoolName, Tenant};
use poolproof_engine::syntax::Problem;

use crate::{CONFIG_FILE, KeyPair, NewFiles};

/// What a new site's one pool is like.
pub struct Scaffold<'a> {
    pub pool: &'a PoolName,
    /// A host list.
    pub nodes: &'a str,
    pub dedicated_to: Option<&'a Tenant>,
}

impl Scaffold<'_> {
    /// The files of a site with two signers, `operator` and `collector`, and a key for each.
    pub fn files(&self, folder: &Path) -> Result<NewFiles, Problem> {
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let pool = self.pool.as_str();
        let owner = match self.dedicated_to {
            Some(tenant) => format!("dedicated_to = {}", quoted(tenant.as_str())),
            None => "# dedicated_to = \"my-team\"   # left out, the pool is shared".to_owned(),
        };
        let config = format!(
            include_str!("scaffold.toml"),
            table = if pool.contains('.') { quoted(pool) } else { pool.to_owned() },
            pool = quoted(pool),
            nodes = quoted(self.nodes),
            owner = owner,
        );
        let mut files = NewFiles::default();
        files.add(folder.join(CONFIG_FILE), config);
        for signer in ["operator", "collector"] {
            KeyPair::generate(&folder.join("keys").join(signer), Algorithm::Ed25519, &mut files)?;
        }
        for (name, text) in [("keys/.gitignore", "*.key\n"), ("evidence/.gitkeep", "")] {
            if !folder.join(name).exists() {
                files.add(folder.join(name), text.to_owned());
            }
        }
        Ok(files)
    }
}
