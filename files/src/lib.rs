//! Reading files within a size limit, writing them atomically, and key files.

mod io;
mod keys;
mod new_files;

pub use self::io::{
    name_of, open, problem, read_limited, read_source, replace_text, size_within, too_large,
    write_secret, write_whole,
};
pub use self::keys::{
    KeyPair, read_ca, read_chain, read_identity, read_public_key, read_signing_key,
    read_trusted_root,
};
pub use self::new_files::NewFiles;
