use anyhow::Result;
use diesel::sql_types::{BigInt, Text};

use crate::{SECRET, exercise, url};

const LOOKUP: &str = "SELECT $1::bigint AS pet, $2::text AS owner";
const SQLITE_LOOKUP: &str = "SELECT ? AS pet, ? AS owner";
/// It fails when it runs, and not when it is prepared.
const BROKEN: &str = "SELECT abs($1::bigint) AS pet, $2::text AS owner";
const SQLITE_BROKEN: &str = "SELECT abs(?) AS pet, ? AS owner";

fn statement(number: Option<i64>, [good, broken]: [&'static str; 2]) -> (&'static str, i64) {
    number.map_or((broken, i64::MIN), |number| (good, number))
}

pub async fn sqlx() -> Result<()> {
    let pool = sqlx::PgPool::connect(&url("POSTGRES_URL")?).await?;
    exercise(async |number| {
        let (text, pet) = statement(number, [LOOKUP, BROKEN]);
        Ok(sqlx::query(text).bind(pet).bind(SECRET).fetch_all(&pool).await.map(drop)?)
    })
    .await
}

pub async fn sea_orm() -> Result<()> {
    use sea_orm::{ConnectionTrait, Database, DbBackend, Statement};

    let database = Database::connect(url("POSTGRES_URL")?).await?;
    exercise(async |number| {
        let (text, pet) = statement(number, [LOOKUP, BROKEN]);
        let query =
            Statement::from_sql_and_values(DbBackend::Postgres, text, [pet.into(), SECRET.into()]);
        Ok(database.query_all_raw(query).await.map(drop)?)
    })
    .await
}

pub async fn diesel() -> Result<()> {
    use diesel::{Connection, RunQueryDsl, SqliteConnection};

    spanscope::diesel::install();
    let mut connection = SqliteConnection::establish(":memory:")?;
    exercise(async |number| {
        let (text, pet) = statement(number, [SQLITE_LOOKUP, SQLITE_BROKEN]);
        Ok(diesel::sql_query(text)
            .bind::<BigInt, _>(pet)
            .bind::<Text, _>(SECRET)
            .execute(&mut connection)
            .map(drop)?)
    })
    .await
}

pub async fn diesel_async() -> Result<()> {
    use diesel_async::{AsyncConnection, AsyncPgConnection, RunQueryDsl};

    spanscope::diesel::install();
    let mut connection = AsyncPgConnection::establish(&url("POSTGRES_URL")?).await?;
    exercise(async |number| {
        let (text, pet) = statement(number, [LOOKUP, BROKEN]);
        let query = diesel::sql_query(text).bind::<BigInt, _>(pet).bind::<Text, _>(SECRET);
        Ok(query.execute(&mut connection).await.map(drop)?)
    })
    .await
}

pub async fn rusqlite() -> Result<()> {
    let mut connection = rusqlite::Connection::open_in_memory()?;
    spanscope::rusqlite::trace(&mut connection)?;
    exercise(async |number| {
        let (text, pet) = statement(number, [SQLITE_LOOKUP, SQLITE_BROKEN]);
        Ok(connection.query_row(text, (pet, SECRET), |_| Ok(()))?)
    })
    .await
}

pub async fn tokio_postgres() -> Result<()> {
    let (client, connection) =
        tokio_postgres::connect(&url("POSTGRES_URL")?, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    let mut client = spanscope::tokio_postgres::Traced(client);
    let lookup = client.prepare(LOOKUP).await?;
    let transaction = client.transaction().await?;
    exercise(async |number| match number {
        Some(pet) => Ok(transaction.query(&lookup, &[&pet, &SECRET]).await.map(drop)?),
        None => Ok(transaction.query_one(BROKEN, &[&i64::MIN, &SECRET]).await.map(drop)?),
    })
    .await?;
    Ok(transaction.rollback().await?)
}
