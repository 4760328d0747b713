//! The tables of `pg_catalog`: the library's, with views where clients expect other columns.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{SchemaProvider, TableProvider};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_pg_catalog::pg_catalog::create_pg_table_is_visible;
use datafusion_pg_catalog::setup_pg_catalog;

/// Each reads the library's tables.
const VIEWS: [(&str, &str); 3] = [
    ("pg_class", "select *, cast(null as text[]) as reloptions from pg_class"),
    // The library gives the function's name, and Npgsql joins on its id.
    (
        "pg_type",
        "select t.* except (typreceive), p.oid as typreceive from pg_type t left join pg_proc p on p.proname = t.typreceive",
    ),
    // The library describes PostgreSQL's own catalog here, whose ids may be those of a lake's tables.
    ("pg_description", "select * from pg_description where false"),
];

pub fn register(session: &SessionContext, database: &str) -> Result<()> {
    setup_pg_catalog(session, database, EmptyContextProvider).map_err(|error| *error)?;
    session.register_udf(
        create_pg_table_is_visible()
            .with_aliases(["pg_type_is_visible", "pg_collation_is_visible"]),
    );
    let found = session.catalog(database).and_then(|own| Some((own.schema("pg_catalog")?, own)));
    let (theirs, database) =
        found.ok_or_else(|| internal_datafusion_err!("there is no pg_catalog"))?;
    database.register_schema("pg_catalog", Arc::new(WithViews(theirs))).map(drop)
}

#[derive(Debug)]
struct WithViews(Arc<dyn SchemaProvider>);

#[async_trait]
impl SchemaProvider for WithViews {
    fn table_names(&self) -> Vec<String> {
        self.0.table_names()
    }

    fn table_exist(&self, name: &str) -> bool {
        self.0.table_exist(name)
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        let Some((_, query)) = VIEWS.iter().find(|view| view.0 == name) else {
            return self.0.table(name).await;
        };
        let theirs = SessionContext::new();
        theirs
            .catalog("datafusion")
            .map(|own| own.register_schema("public", self.0.clone()))
            .transpose()?;
        Ok(Some(theirs.sql(query).await?.into_view()))
    }
}
