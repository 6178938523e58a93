//! For tokio-postgres: a wrapper around a client or a transaction that times each statement.

use std::ops::{Deref, DerefMut};

use ::tokio_postgres::types::ToSql;
use ::tokio_postgres::{Client, Error, Row, Statement, ToStatement, Transaction};

use super::timer::{self, Call};

type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// A client or transaction whose statements are recorded. The methods that are not repeated here,
/// such as `query_raw` and `copy_in`, are reached through `Deref` and are not recorded.
#[derive(Debug)]
pub struct Traced<C>(pub C);

/// A client, a transaction, or a reference to either, as a pool lends it.
pub trait AsClient {
    /// The client that runs its statements.
    fn as_client(&self) -> &Client;
}

impl AsClient for Client {
    fn as_client(&self) -> &Client {
        self
    }
}

impl AsClient for Transaction<'_> {
    fn as_client(&self) -> &Client {
        self.client()
    }
}

impl<C: AsClient> AsClient for &C {
    fn as_client(&self) -> &Client {
        C::as_client(self)
    }
}

/// A prepared statement that remembers its text, which tokio-postgres's own does not.
#[derive(Clone, Debug)]
pub struct Prepared(Statement, std::sync::Arc<str>);

/// SQL text, or a [`Prepared`] statement.
pub trait Sql {
    /// What tokio-postgres is given.
    type Statement: ToStatement + ?Sized;

    /// The statement for tokio-postgres, and its text for the capture.
    fn parts(&self) -> (&Self::Statement, &str);
}

impl Sql for str {
    type Statement = Self;

    fn parts(&self) -> (&Self, &str) {
        (self, self)
    }
}

impl Sql for String {
    type Statement = str;

    fn parts(&self) -> (&str, &str) {
        (self, self)
    }
}

impl Sql for Prepared {
    type Statement = Statement;

    fn parts(&self) -> (&Statement, &str) {
        (&self.0, &self.1)
    }
}

fn timed<T>(
    text: &str,
    statement: impl Future<Output = Result<T, Error>>,
    rows: fn(&T) -> Option<u64>,
) -> impl Future<Output = Result<T, Error>> {
    let describe = move |call: &mut Call| _ = call.system("postgresql").statement(text);
    timer::timed(statement, describe, move |answer, call| {
        if let Some(count) = rows(answer) {
            call.rows(count);
        }
    })
}

macro_rules! statement_methods {
    ($($method:ident -> $answer:ty: $rows:expr;)*) => {$(
        #[doc = concat!("See [`Client::", stringify!($method), "`].")]
        pub async fn $method(
            &self,
            sql: &(impl Sql + ?Sized),
            parameters: Parameters<'_>,
        ) -> Result<$answer, Error> {
            let (statement, text) = sql.parts();
            timed(text, self.0.as_client().$method(statement, parameters), $rows).await
        }
    )*};
}

impl<C: AsClient> Traced<C> {
    statement_methods! {
        query -> Vec<Row>: |rows| Some(rows.len() as u64);
        query_one -> Row: |_| Some(1);
        query_opt -> Option<Row>: |row| Some(row.is_some().into());
        execute -> u64: |rows| Some(*rows);
    }

    /// See [`Client::batch_execute`].
    pub async fn batch_execute(&self, text: &str) -> Result<(), Error> {
        timed(text, self.0.as_client().batch_execute(text), |()| None).await
    }

    /// See [`Client::prepare`].
    pub async fn prepare(&self, text: &str) -> Result<Prepared, Error> {
        Ok(Prepared(self.0.as_client().prepare(text).await?, text.into()))
    }
}

impl Traced<Client> {
    /// See [`Client::transaction`].
    pub async fn transaction(&mut self) -> Result<Traced<Transaction<'_>>, Error> {
        timed("BEGIN", self.0.transaction(), |_| None).await.map(Traced)
    }
}

impl Traced<Transaction<'_>> {
    /// See [`Transaction::commit`].
    pub async fn commit(self) -> Result<(), Error> {
        timed("COMMIT", self.0.commit(), |()| None).await
    }

    /// See [`Transaction::rollback`].
    pub async fn rollback(self) -> Result<(), Error> {
        timed("ROLLBACK", self.0.rollback(), |()| None).await
    }
}

impl<C> Deref for Traced<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.0
    }
}

impl<C> DerefMut for Traced<C> {
    fn deref_mut(&mut self) -> &mut C {
        &mut self.0
    }
}
