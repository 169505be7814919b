//! The store that replicas share: one log of envelopes in PostgreSQL.

use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use poolproof_engine::syntax::Problem;
use poolproof_engine::verdict::Engine;
use poolproof_engine::verify::{Intake, Verifier};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use super::connection::{Connection, DatabaseUrl, PATIENCE, problem};
use super::{FolderStore, Part};
use crate::files;

/// Each takes the schema to the next version. A released one never changes.
const MIGRATIONS: [&str; 1] = [include_str!("migration-1.sql")];

/// Writers queue for the one row of `poolproof_log`, so positions are committed in their order, and
/// a reader who has seen one has seen all before it. A sequence would not promise that.
const APPEND: &str = "
    WITH log AS (UPDATE poolproof_log SET length = length + cardinality($1) RETURNING length)
    INSERT INTO poolproof_evidence (position, received_at, writer, envelope)
    SELECT length - cardinality($1) + number, $2, $3, envelope
    FROM log, unnest($1) WITH ORDINALITY AS sent (envelope, number)";
const PAGE: &str = "
    SELECT position, received_at, CASE WHEN writer <> $2 AND position > $1 THEN envelope END
    FROM poolproof_evidence WHERE position >= $1 ORDER BY position LIMIT $3";
const PAGE_ROWS: usize = 2000;
const BULK_PATIENCE: Duration = Duration::from_mins(2);
const HOUR: SignedDuration = SignedDuration::from_hours(1);
const NO_WRITER: i64 = 0;

pub struct Database {
    url: DatabaseUrl,
    connection: Option<Connection>,
    /// Marks the rows that this replica need not read back.
    writer: i64,
    /// The last row that it has seen.
    seen: Mark,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Mark {
    position: i64,
    received_at: Timestamp,
}

struct Row {
    mark: Mark,
    envelope: Option<Vec<u8>>,
}

/// What other replicas have done.
pub enum News {
    None,
    Added(Intake),
    /// The database no longer has what it had, as after a restore. It must be read anew.
    Rewound,
}

impl Database {
    pub(super) fn open(url: &DatabaseUrl) -> Result<Self, Problem> {
        Ok(Self::over(url, migrated(url)?))
    }

    /// It connects when it is first used.
    pub(super) fn at(url: &DatabaseUrl) -> Self {
        Self {
            url: url.clone(),
            connection: None,
            writer: fastrand::i64(1..),
            seen: Mark::default(),
        }
    }

    fn over(url: &DatabaseUrl, connection: Connection) -> Self {
        Self { connection: Some(connection), ..Self::at(url) }
    }

    fn run<T>(
        &mut self,
        patience: Duration,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Problem> {
        let mut connection = self.connection.take().map_or_else(|| migrated(&self.url), Ok)?;
        let outcome = connection.run(patience, work)?;
        self.connection = Some(connection);
        Ok(outcome)
    }

    pub(super) fn append(&mut self, documents: &[&str], at: Timestamp) -> Result<(), Problem> {
        let (envelopes, writer) =
            (Vec::from_iter(documents.iter().map(|it| it.as_bytes())), self.writer);
        let added = self.run(PATIENCE, async |client| {
            let values: [(&(dyn tokio_postgres::types::ToSql + Sync), _); 3] =
                [(&envelopes, Type::BYTEA_ARRAY), (&at, Type::TIMESTAMPTZ), (&writer, Type::INT8)];
            client.execute_typed(APPEND, &values).await
        });
        // A write that got no answer may have happened, and must then be read back.
        match added.inspect_err(|_| self.writer = fastrand::i64(1..))? {
            count if count == documents.len() as u64 => Ok(()),
            _ => Err(problem("the table `poolproof_log` has lost its row")),
        }
    }

    /// The rows from `after` on. That one, and those of the writer `own`, lack their envelopes.
    fn page(&mut self, after: Mark, own: i64, patience: Duration) -> Result<Vec<Row>, Problem> {
        self.run(patience, async |client| {
            let values = [after.position, own, PAGE_ROWS as i64];
            let values = values.each_ref().map(|it| (it as _, Type::INT8));
            let rows = client.query_typed(PAGE, &values).await?;
            let read = |row: &tokio_postgres::Row| {
                let mark = Mark { position: row.try_get(0)?, received_at: row.try_get(1)? };
                Ok(Row { mark, envelope: row.try_get(2)? })
            };
            rows.iter().map(read).collect()
        })
    }

    /// Gives each page in turn until `take` says no more, and then the last row's mark.
    fn scan(
        &mut self,
        mut take: impl FnMut(&[Row]) -> Result<bool, Problem>,
    ) -> Result<Mark, Problem> {
        let mut seen = Mark::default();
        loop {
            let mut rows = self.page(seen, NO_WRITER, BULK_PATIENCE)?;
            rows.retain(|row| row.envelope.is_some());
            let Some(last) = rows.last() else { return Ok(seen) };
            seen = last.mark;
            if !take(&rows)? {
                return Ok(seen);
            }
        }
    }

    pub(super) fn next_part(&mut self, verifier: &Verifier<'_>) -> Result<Option<Part>, Problem> {
        let mut rows = self.page(self.seen, NO_WRITER, BULK_PATIENCE)?;
        rows.retain(|row| row.envelope.is_some());
        let Some(last) = rows.last() else { return Ok(None) };
        self.seen = last.mark;
        Ok(Some((verify(verifier, &rows), last.mark.received_at)))
    }

    pub(super) fn go_on_from(&mut self, other: &Self) {
        self.seen = other.seen;
    }

    /// Verifies what other replicas have added since the last look, or the next page of it.
    pub fn news(&mut self, verifier: &Verifier<'_>) -> Result<News, Problem> {
        let rows = self.page(self.seen, self.writer, PATIENCE)?;
        if self.seen != Mark::default() && rows.first().is_none_or(|row| row.mark != self.seen) {
            return Ok(News::Rewound);
        }
        let Some(last) = rows.last().filter(|last| last.mark != self.seen) else {
            return Ok(News::None);
        };
        self.seen = last.mark;
        Ok(News::Added(verify(verifier, &rows)))
    }

    pub(super) fn prune(
        &mut self,
        site: &Path,
        engine: &Engine,
        since: Timestamp,
    ) -> Result<usize, Problem> {
        let mut old = Vec::new();
        self.scan(|rows| {
            let (rows, later) =
                rows.split_at(rows.iter().take_while(|it| it.mark.received_at <= since).count());
            if let Some(end) = rows.iter().map(|row| row.mark.received_at).max() {
                // Its certificates may have ended since.
                old.extend(verify(&Verifier::new(engine.config(), end), rows).verified);
            }
            Ok(later.is_empty())
        })?;
        if old.is_empty() {
            return Ok(0);
        }
        let mut places = Vec::from_iter(old.iter().map(|it| (it.id(), it.source().1 as i64)));
        let mut beside = super::beside(site, None, engine, since);
        beside.extend(old);
        let spent = engine.spent(&beside, since);
        places.retain(|(id, _)| spent.contains(id));
        for some in places.chunks(10 * PAGE_ROWS) {
            let positions = Vec::from_iter(some.iter().map(|(_, position)| *position));
            let delete = "DELETE FROM poolproof_evidence WHERE position = ANY ($1)";
            self.run(BULK_PATIENCE, async |client| client.execute(delete, &[&positions]).await)?;
        }
        Ok(places.len())
    }

    /// Copies every document into a new folder, as a gate without a database keeps them, and
    /// counts them. It changes nothing in the database.
    pub fn export(url: &DatabaseUrl, folder: &Path) -> Result<usize, Problem> {
        if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            let hint = "name a new folder with --out".to_owned();
            return Err(Problem::new(files::name_of(folder), "it is not empty").with_hint(hint));
        }
        let mut connection = Connection::open(url)?;
        if known(connection.run(PATIENCE, async |client| version(client).await)?)? == 0 {
            return Err(problem("no gate has used this database"));
        }
        let parent = folder.parent().unwrap_or(Path::new("."));
        let at_folder = |error| files::problem(folder, &error);
        std::fs::create_dir_all(parent).map_err(at_folder)?;
        // Half a store would bring back what the other half replaces.
        let scratch = tempfile::tempdir_in(parent).map_err(at_folder)?;
        let draft = scratch.path().join("store");
        let (mut store, mut count, mut time) = (FolderStore::open(&draft)?, 0, Timestamp::MIN);
        Self::over(url, connection).scan(|rows| {
            let hour = |row: &Row| row.mark.received_at.as_second() / HOUR.as_secs();
            for rows in rows.chunk_by(|one, next| hour(one) == hour(next)) {
                time = rows.iter().map(|row| row.mark.received_at).fold(time, Ord::max);
                let texts = Vec::from_iter(rows.iter().filter_map(Row::text));
                store.append(&Vec::from_iter(texts.iter().map(AsRef::as_ref)), time)?;
            }
            count += rows.len();
            Ok(true)
        })?;
        std::fs::rename(draft, folder).map_err(at_folder)?;
        Ok(count)
    }
}

impl Row {
    fn text(&self) -> Option<std::borrow::Cow<'_, str>> {
        self.envelope.as_deref().map(String::from_utf8_lossy)
    }
}

/// Whoever can write to the database gains no more than whoever can write to `evidence/`.
fn verify(verifier: &Verifier<'_>, rows: &[Row]) -> Intake {
    let texts = rows.iter().filter_map(|row| Some((row.mark.position as usize, row.text()?)));
    let texts: Vec<_> = texts.collect();
    verifier.items("database", &Vec::from_iter(texts.iter().map(|(at, text)| (*at, text.as_ref()))))
}

async fn version(client: &Client) -> Result<i32, tokio_postgres::Error> {
    let exists =
        client.query_one("SELECT to_regclass('poolproof_schema') IS NOT NULL", &[]).await?;
    if !exists.try_get::<_, bool>(0)? {
        return Ok(0);
    }
    client
        .query_one("SELECT coalesce(max(version), 0) FROM poolproof_schema", &[])
        .await?
        .try_get(0)
}

fn known(version: i32) -> Result<usize, Problem> {
    usize::try_from(version).ok().filter(|version| *version <= MIGRATIONS.len()).ok_or_else(|| {
        let most = MIGRATIONS.len();
        problem(format!(
            "its schema has version {version}, and this poolproof knows {most} at most"
        ))
        .with_hint("upgrade poolproof".to_owned())
    })
}

/// A connection to a database with the current schema.
fn migrated(url: &DatabaseUrl) -> Result<Connection, Problem> {
    // An answer must mean that it is on the disk, and writers must wait for each other, not fail.
    const SETTINGS: &str = "
        SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
        SET default_transaction_isolation = 'read committed'";
    const BEGIN: &str = "BEGIN; SELECT pg_advisory_xact_lock(hashtext('poolproof_schema'))";
    let mut connection = Connection::open(url)?;
    let found = connection.run(PATIENCE, async |client| {
        client.batch_execute(SETTINGS).await?;
        client.batch_execute(BEGIN).await?;
        version(client).await
    })?;
    let steps = (1..).zip(MIGRATIONS).skip(known(found)?);
    let steps =
        steps.map(|(to, step)| format!("{step} INSERT INTO poolproof_schema VALUES ({to});"));
    let script = steps.collect::<String>() + "COMMIT";
    connection.run(BULK_PATIENCE, async |client| client.batch_execute(&script).await)?;
    Ok(connection)
}
