//! Reading a store in parts, oldest first, while its gate goes on writing to it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use poolproof_engine::syntax::Problem;
use poolproof_engine::verify::{Intake, Verifier};

use super::{Database, FolderStore, Store, StoreAddress};

pub struct Reader(Place);

enum Place {
    /// With the length of each file when it was read.
    Folder(PathBuf, BTreeMap<PathBuf, u64>),
    Database(Box<Database>),
}

/// Some documents, and the time by which they had arrived.
pub type Part = (Intake, Timestamp);

impl Reader {
    pub fn new(address: &StoreAddress) -> Self {
        Self(match address {
            StoreAddress::Folder(folder) => Place::Folder(folder.clone(), BTreeMap::new()),
            StoreAddress::Database(url) => Place::Database(Database::at(url).into()),
        })
    }

    /// The next part that it has not seen. After an error it can be asked again.
    pub fn next(&mut self, verifier: &Verifier<'_>) -> Result<Option<Part>, Problem> {
        match &mut self.0 {
            Place::Folder(folder, lengths) => FolderStore::next_part(folder, lengths, verifier),
            Place::Database(database) => database.next_part(verifier),
        }
    }

    /// Gives whatever is left. Nothing can be written to `store` meanwhile, and its news then go on from here.
    pub fn finish(
        &mut self,
        store: &mut Store,
        verifier: &Verifier<'_>,
        mut take: impl FnMut(Part),
    ) -> Result<(), Problem> {
        if let Place::Folder(_, lengths) = &mut self.0 {
            lengths.retain(|path, length| path.metadata().is_ok_and(|file| file.len() == *length));
        }
        while let Some(part) = self.next(verifier)? {
            take(part);
        }
        if let (Place::Database(own), Store::Database(shared)) = (&self.0, store) {
            shared.go_on_from(own);
        }
        Ok(())
    }
}
