//! Making the tables, and taking them to this version's schema.

use poolproof_evidence::syntax::Problem;
use tokio_postgres::Client;

use super::connection::{BULK_TIMEOUT, Connection, DatabaseUrl, TIMEOUT, problem};

/// Each takes the schema to the next version. A released one never changes.
const MIGRATIONS: [&str; 2] = [include_str!("migration-1.sql"), include_str!("migration-2.sql")];

/// Commits must be durable, and writers must wait for each other instead of failing. The server can
/// take hours to notice a dead gate, so waits and locks time out.
const SETTINGS: &str = "
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '8s';
    SET idle_in_transaction_session_timeout = '8s'";
const BEGIN: &str = "BEGIN; SELECT pg_advisory_xact_lock(hashtext('poolproof_schema'))";

/// The schema's version, which is 0 in a database that no gate has used.
pub(super) fn version(connection: &mut Connection) -> Result<usize, Problem> {
    let version = connection.run(TIMEOUT, stored_version)?;
    usize::try_from(version).ok().filter(|version| *version <= MIGRATIONS.len()).ok_or_else(|| {
        let most = MIGRATIONS.len();
        problem(format!(
            "its schema has version {version}, and this poolproof knows {most} at most"
        ))
        .with_hint("upgrade poolproof".to_owned())
    })
}

async fn stored_version(client: &mut Client) -> Result<i32, tokio_postgres::Error> {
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

/// A connection to a database with the current schema.
pub(super) fn migrated(url: &DatabaseUrl) -> Result<Connection, Problem> {
    let mut connection = Connection::open(url)?;
    connection.run(TIMEOUT, async |client| {
        client.batch_execute(SETTINGS).await?;
        client.batch_execute(BEGIN).await
    })?;
    let steps = (1..).zip(MIGRATIONS).skip(version(&mut connection)?);
    let steps =
        steps.map(|(to, step)| format!("{step} INSERT INTO poolproof_schema VALUES ({to});"));
    let script = steps.collect::<String>() + "COMMIT";
    connection.run(BULK_TIMEOUT, async |client| client.batch_execute(&script).await)?;
    Ok(connection)
}
