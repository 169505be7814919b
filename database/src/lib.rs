//! The store that replicas share, in PostgreSQL: a table for the log, and one for the objects.

mod connection;
mod schema;
mod verifier;

use std::time::Duration;

use jiff::Timestamp;
use poolproof_evidence::syntax::Problem;
use poolproof_store::{Batch, Changes, Cursor, Location, LogLine, Store};
use tokio_postgres::Client;
use tokio_postgres::types::{ToSql, Type};

pub use self::connection::DatabaseUrl;
use self::connection::{BULK_TIMEOUT, Connection, TIMEOUT, problem};
use self::schema::migrated;

/// Writers queue for the one row of `poolproof_log`, so positions are committed in their order, and
/// a reader who has seen one has seen all before it. A sequence would not promise that.
const APPEND: &str = "
    WITH log AS (UPDATE poolproof_log SET length = length + cardinality($1) RETURNING length)
    INSERT INTO poolproof_evidence (position, received_at, writer, envelope)
    SELECT length - cardinality($1) + number, $2, $3, envelope
    FROM log, unnest($1) WITH ORDINALITY AS sent (envelope, number)";
/// A page ends with the row that exceeds its byte limit, so that each page arrives within the
/// timeout.
const PAGE: &str = "
    SELECT position, received_at, CASE WHEN writer <> $2 AND position > $1 THEN envelope END
    FROM (
        SELECT *, sum(octet_length(envelope)) FILTER (WHERE writer <> $2 AND position > $1)
            OVER (ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
        FROM (SELECT * FROM poolproof_evidence WHERE position >= $1 ORDER BY position LIMIT $3) AS next
    ) AS page
    WHERE coalesce(before, 0) < $4 ORDER BY position";
const PAGE_ROWS: usize = 2000;
const PAGE_BYTES: i64 = 16 << 20;

/// One connection to the store.
pub struct Database {
    url: DatabaseUrl,
    connection: Option<Connection>,
    role: Role,
    /// Marks the rows that this replica need not read back.
    writer: i64,
    /// The last row that was read.
    seen: RowMark,
    /// The last row to read.
    end: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// A gate's main connection, which must not hang or miss a row.
    Gate,
    /// A gate's connection for long work.
    Upkeep,
    /// A command that must not migrate the schema under running gates. Schema 1 has no objects.
    Reader { has_objects: bool },
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct RowMark {
    position: i64,
    received_at: Timestamp,
}

impl Database {
    /// Connects as a gate, and makes or migrates the tables.
    pub fn open(url: &DatabaseUrl) -> Result<Self, Problem> {
        Ok(Self::new(url, Some(migrated(url)?), Role::Gate))
    }

    /// Connects to a database that a gate has used, and changes nothing in it.
    pub fn open_to_read(url: &DatabaseUrl) -> Result<Self, Problem> {
        let mut connection = Connection::open(url)?;
        match schema::version(&mut connection)? {
            0 => Err(problem("no gate has used this database")),
            version => {
                Ok(Self::new(url, Some(connection), Role::Reader { has_objects: version > 1 }))
            }
        }
    }

    fn new(url: &DatabaseUrl, connection: Option<Connection>, role: Role) -> Self {
        let (writer, seen) = (fastrand::i64(1..), RowMark::default());
        Self { url: url.clone(), connection, role, writer, seen, end: i64::MAX }
    }

    fn run<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Problem> {
        let mut connection = match (self.connection.take(), self.role) {
            (Some(connection), _) => connection,
            (None, Role::Reader { .. }) => Connection::open(&self.url)?,
            (None, Role::Gate | Role::Upkeep) => migrated(&self.url)?,
        };
        let outcome = connection.run(self.timeout(), work)?;
        self.connection = Some(connection);
        Ok(outcome)
    }

    fn timeout(&self) -> Duration {
        if self.role == Role::Gate { TIMEOUT } else { BULK_TIMEOUT }
    }

    fn has_objects(&self) -> bool {
        self.role != Role::Reader { has_objects: false }
    }
}

/// The row that a cursor stands at. A folder's cursor stands before the first.
fn mark_of(cursor: &Cursor) -> RowMark {
    match *cursor {
        Cursor::Row { position, received_at } => RowMark { position, received_at },
        Cursor::Files(_) => RowMark::default(),
    }
}

impl Store for Database {
    fn name(&self) -> String {
        "database".to_owned()
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn connect(&self) -> Box<dyn Store> {
        let role = if self.role == Role::Gate { Role::Upkeep } else { self.role };
        Box::new(Self::new(&self.url, None, role))
    }

    fn append(&mut self, lines: &[String], at: Timestamp) -> Result<(), Problem> {
        let (envelopes, writer) = (Vec::from_iter(lines.iter().map(String::as_bytes)), self.writer);
        let added = self.run(async |client| {
            let values: [(&(dyn ToSql + Sync), _); 3] =
                [(&envelopes, Type::BYTEA_ARRAY), (&at, Type::TIMESTAMPTZ), (&writer, Type::INT8)];
            client.execute_typed(APPEND, &values).await
        });
        // A write that timed out may still have committed. With a new writer id, it is read back.
        match added.inspect_err(|_| self.writer = fastrand::i64(1..))? {
            count if count == lines.len() as u64 => Ok(()),
            _ => Err(problem("the table `poolproof_log` has lost its row")),
        }
    }

    fn cursor(&mut self) -> Cursor {
        Cursor::Row { position: self.seen.position, received_at: self.seen.received_at }
    }

    fn seek(&mut self, cursor: &Cursor) -> Result<(), Problem> {
        const HAS: &str = "SELECT FROM poolproof_evidence WHERE position = $1 AND received_at = $2";
        let mark = mark_of(cursor);
        let row = self.run(async |client| {
            client.query_opt(HAS, &[&mark.position, &mark.received_at]).await
        })?;
        self.seen = row.map(|_| mark).unwrap_or_default();
        Ok(())
    }

    fn stop_at(&mut self, cursor: &Cursor) {
        self.end = mark_of(cursor).position;
    }

    fn read(&mut self) -> Result<Changes, Problem> {
        let values = [self.seen.position, self.writer, PAGE_ROWS as i64, PAGE_BYTES];
        let mut rows: Vec<(RowMark, Option<Vec<u8>>)> = self.run(async |client| {
            let values = values.each_ref().map(|value| (value as _, Type::INT8));
            let rows = client.query_typed(PAGE, &values).await?.into_iter().map(|row| {
                Ok((
                    RowMark { position: row.try_get(0)?, received_at: row.try_get(1)? },
                    row.try_get(2)?,
                ))
            });
            rows.collect()
        })?;
        // The page starts with the last row that was read, unless rows have been deleted.
        let first = rows.first().map(|(mark, _)| *mark);
        let has_lost_rows = if self.seen == RowMark::default() {
            self.role == Role::Gate && first.is_some_and(|first| first.position > 1)
        } else {
            first != Some(self.seen)
        };
        if has_lost_rows {
            return Ok(Changes::Rewound);
        }
        let bytes: usize = rows.iter().flat_map(|(_, bytes)| bytes).map(Vec::len).sum();
        let is_full = rows.len() >= PAGE_ROWS || bytes as i64 >= PAGE_BYTES;
        rows.retain(|(mark, _)| *mark != self.seen && mark.position <= self.end);
        let Some((last, _)) = rows.last() else { return Ok(Changes::None) };
        self.seen = *last;
        let lines = rows.into_iter().filter_map(|(RowMark { position, received_at }, bytes)| {
            let location = Location { unit: position.unsigned_abs(), start: 0, length: 0 };
            Some(LogLine {
                number: position as usize,
                arrived_by: received_at,
                location,
                bytes: bytes?,
            })
        });
        Ok(Changes::Added { batch: Batch { source: self.name(), lines: lines.collect() }, is_full })
    }

    fn fetch(&mut self, locations: &[Location]) -> Result<Vec<Vec<u8>>, Problem> {
        const ROWS: &str =
            "SELECT envelope FROM poolproof_evidence WHERE position = ANY ($1) ORDER BY position";
        let positions =
            Vec::from_iter(locations.iter().map(|location| location.unit.cast_signed()));
        self.run(async |client| {
            client.query(ROWS, &[&positions]).await?.iter().map(|row| row.try_get(0)).collect()
        })
    }

    /// The cursor's own row stays, so that replicas can tell that they have missed nothing.
    fn trim(&mut self, cursor: &Cursor) -> Result<(), Problem> {
        const DELETE: &str = "
            DELETE FROM poolproof_evidence WHERE position IN
                (SELECT position FROM poolproof_evidence WHERE position < $1 ORDER BY position LIMIT 20000)
            AND EXISTS (SELECT FROM poolproof_evidence WHERE position = $1 AND received_at = $2)";
        let RowMark { position, received_at } = mark_of(cursor);
        while self.run(async |client| client.execute(DELETE, &[&position, &received_at]).await)? > 0
        {
        }
        Ok(())
    }

    fn list(&mut self, folder: &str) -> Result<Vec<String>, Problem> {
        // `0` is the character after `/`.
        const LIST: &str = "SELECT name FROM poolproof_objects WHERE name > $1 || '/' AND name < $1 || '0' ORDER BY name";
        if !self.has_objects() {
            return Ok(Vec::new());
        }
        self.run(async |client| {
            client.query(LIST, &[&folder]).await?.iter().map(|row| row.try_get(0)).collect()
        })
    }

    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>, Problem> {
        const GET: &str = "SELECT bytes FROM poolproof_objects WHERE name = $1";
        self.run(async |client| {
            client.query_opt(GET, &[&name]).await?.map(|row| row.try_get(0)).transpose()
        })
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        const PUT: &str = "
            INSERT INTO poolproof_objects VALUES ($1, $2)
            ON CONFLICT (name) DO UPDATE SET bytes = excluded.bytes";
        self.run(async |client| client.execute(PUT, &[&name, &bytes]).await).map(drop)
    }

    fn delete(&mut self, name: &str) -> Result<(), Problem> {
        const DELETE: &str = "DELETE FROM poolproof_objects WHERE name = $1";
        self.run(async |client| client.execute(DELETE, &[&name]).await).map(drop)
    }
}
