//! One connection's settings and transaction. Nothing is written, so a transaction only decides
//! which settings last, and whether statements are refused after an error.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow_pg::datatypes::{arrow_schema_to_pg_fields, encode_recordbatch, into_pg_type};
use pgwire::api::Type;
use pgwire::api::portal::Format;
use pgwire::api::results::{FieldInfo, QueryResponse, Response, Tag};
use pgwire::error::PgWireResult;
use pgwire::messages::response::TransactionStatus;

use super::engine::Engine;
use super::failure::{
    DATA_EXCEPTION, FAILED_TRANSACTION, NO_SAVEPOINT, NO_TRANSACTION, NOT_SUPPORTED, failure,
};
use super::parameters::{self, QueryText};
use super::settings::Settings;
use super::statement::Statement;

#[derive(Clone, Default)]
struct Values {
    now: Settings,
    /// Without those that `SET LOCAL` has set.
    lasting: Settings,
}

pub struct Session {
    engine: Engine,
    /// What `RESET` goes back to.
    at_start: Settings,
    values: Values,
    /// The values as of `BEGIN`, and then as of each savepoint, with its name.
    savepoints: Vec<(Option<String>, Values)>,
    pub has_failed: bool,
}

/// A statement whose parameters and columns the client has been told of.
#[derive(Clone)]
pub struct Prepared {
    pub statement: Statement,
    pub parameters: Vec<Type>,
    pub columns: SchemaRef,
}

impl Session {
    pub fn new(engine: Engine) -> Self {
        Self {
            engine,
            at_start: Settings::default(),
            values: Values::default(),
            savepoints: Vec::new(),
            has_failed: false,
        }
    }

    pub fn start_with(&mut self, settings: Settings) {
        self.values = Values { now: settings.clone(), lasting: settings.clone() };
        self.at_start = settings;
    }

    pub fn settings(&self) -> &Settings {
        &self.values.now
    }

    pub fn status(&self) -> TransactionStatus {
        match (self.savepoints.is_empty(), self.has_failed) {
            (true, _) => TransactionStatus::Idle,
            (false, true) => TransactionStatus::Error,
            (false, false) => TransactionStatus::Transaction,
        }
    }

    /// `declared` has the types that the client gave for the parameters.
    pub async fn prepare(
        &self,
        statement: Statement,
        declared: &[Option<Type>],
    ) -> PgWireResult<Prepared> {
        let (parameters, columns) = match &statement {
            Statement::Query(text) => {
                let types = self.parameter_types(text, declared).await;
                let planned = self
                    .engine
                    .plan(&text.with(|own| parameters::stand_in(&types[own])), self.settings())
                    .await?;
                (types, planned.schema())
            }
            Statement::Show(name) => (Vec::new(), self.show(name)?.schema()),
            _ => (Vec::new(), Arc::new(Schema::empty())),
        };
        Ok(Prepared { statement, parameters, columns })
    }

    async fn parameter_types(&self, text: &QueryText, declared: &[Option<Type>]) -> Vec<Type> {
        let known = |own: usize| {
            declared
                .get(own)
                .cloned()
                .flatten()
                .filter(|kind| *kind != Type::UNKNOWN)
                .or_else(|| text.stated_type(own))
        };
        let (count, name) =
            (text.parameters().max(declared.len()), |own: usize| format!("${}", own + 1));
        let mut inferred = HashMap::new();
        if (0..count).any(|own| known(own).is_none()) {
            let unbound = text.with(|own| {
                known(own).map_or_else(|| name(own), |kind| parameters::stand_in(&kind))
            });
            inferred = self
                .engine
                .plan(&unbound, self.settings())
                .await
                .map(|planned| planned.parameter_types())
                .unwrap_or_default();
        }
        let guess = |own| {
            let inferred = inferred.get(&name(own)).and_then(Option::as_ref);
            let kind = inferred
                .and_then(|kind| into_pg_type(kind).ok())
                .filter(|kind| *kind != Type::UNKNOWN)
                .unwrap_or(Type::TEXT);
            if text.is_list(own) { parameters::array_of(&kind) } else { kind }
        };
        (0..count).map(|own| known(own).unwrap_or_else(|| guess(own))).collect()
    }

    /// `values` are the parameters as SQL. `described` has the columns that the client expects.
    pub async fn execute(
        &mut self,
        statement: &Statement,
        values: &[String],
        described: Option<&SchemaRef>,
        format: &Format,
    ) -> PgWireResult<Response> {
        let ends_the_failure =
            matches!(statement, Statement::Commit | Statement::Rollback | Statement::RollbackTo(_));
        if self.status() == TransactionStatus::Error && !ends_the_failure {
            return Err(failure(
                FAILED_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block",
            ));
        }
        let (columns, batches) = match statement {
            Statement::Query(text) => {
                let text = text.with(|own| {
                    values.get(own).cloned().unwrap_or_else(|| format!("${}", own + 1))
                });
                let planned = self.engine.plan(&text, self.settings()).await?;
                (planned.schema(), self.engine.run(planned, self.settings()).await?)
            }
            Statement::Show(name) => self.show(name).map(|row| (row.schema(), vec![row]))?,
            command => return Ok(Response::Execution(Tag::new(self.obey(command)?))),
        };
        let described = described.unwrap_or(&columns);
        let fields = Arc::new(arrow_schema_to_pg_fields(
            described,
            format,
            Some(self.settings().text_format().into()),
        )?);
        let batches: Vec<_> =
            batches.iter().map(|batch| conform(batch, described)).collect::<PgWireResult<_>>()?;
        let rows = batches
            .into_iter()
            .zip(std::iter::repeat(fields.clone()))
            .flat_map(|(batch, fields)| encode_recordbatch(fields, batch));
        Ok(Response::Query(QueryResponse::new(fields, futures::stream::iter(rows))))
    }

    fn show(&self, name: &str) -> PgWireResult<RecordBatch> {
        let (name, value) = self.settings().get(name)?;
        let schema = Schema::new(vec![Field::new(name, DataType::Utf8, false)]);
        RecordBatch::try_new(schema.into(), vec![Arc::new(StringArray::from(vec![value]))])
            .map_err(|error| failure(DATA_EXCEPTION, error))
    }

    /// Returns the command's tag.
    fn obey(&mut self, command: &Statement) -> PgWireResult<&'static str> {
        let is_idle = self.savepoints.is_empty();
        let place_of = |savepoints: &[(Option<String>, Values)], name: &String| {
            let place = savepoints.iter().rposition(|own| own.0.as_ref() == Some(name));
            place.ok_or_else(|| {
                failure(NO_SAVEPOINT, format!("savepoint \"{name}\" does not exist"))
            })
        };
        Ok(match command {
            Statement::Set { name, value, is_local } => {
                let (new, mut values) =
                    (value.as_deref().unwrap_or(self.at_start.get(name)?.1), self.values.clone());
                values.now.set(name, new)?;
                if !is_local {
                    values.lasting.set(name, new)?;
                }
                if !(*is_local && is_idle) {
                    self.values = values;
                }
                if value.is_some() { "SET" } else { "RESET" }
            }
            Statement::ResetAll(tag) => {
                self.start_with(self.at_start.clone());
                tag
            }
            Statement::Begin => {
                self.savepoints.extend(is_idle.then(|| (None, self.values.clone())));
                self.has_failed = false;
                "BEGIN"
            }
            Statement::Commit if self.status() != TransactionStatus::Error => {
                (self.values.now, self.savepoints) = (self.values.lasting.clone(), Vec::new());
                "COMMIT"
            }
            Statement::Commit | Statement::Rollback => {
                if let Some((_, values)) = self.savepoints.drain(..).next() {
                    self.values = values;
                }
                "ROLLBACK"
            }
            Statement::Savepoint(_) if is_idle => {
                return Err(failure(
                    NO_TRANSACTION,
                    "SAVEPOINT can only be used in transaction blocks",
                ));
            }
            Statement::Savepoint(name) => {
                self.savepoints.push((Some(name.clone()), self.values.clone()));
                "SAVEPOINT"
            }
            Statement::Release(name) => {
                self.savepoints.truncate(place_of(&self.savepoints, name)?);
                "RELEASE"
            }
            Statement::RollbackTo(name) => {
                let place = place_of(&self.savepoints, name)?;
                self.savepoints.truncate(place + 1);
                (self.values, self.has_failed) = (self.savepoints[place].1.clone(), false);
                "ROLLBACK"
            }
            Statement::Nothing(tag) => tag,
            Statement::Query(_) | Statement::Show(_) => "SELECT",
        })
    }
}

impl Prepared {
    pub fn fields(&self, format: Option<&Format>) -> PgWireResult<Vec<FieldInfo>> {
        arrow_schema_to_pg_fields(&self.columns, format.unwrap_or(&Format::UnifiedText), None)
    }
}

/// Casts the rows to the types that the client was told of. They differ if a parameter's value, or a
/// change of the lake, has given the query another plan.
fn conform(rows: &RecordBatch, described: &SchemaRef) -> PgWireResult<RecordBatch> {
    if rows.num_columns() != described.fields().len() {
        return Err(failure(NOT_SUPPORTED, "cached plan must not change result type"));
    }
    let cast = |(column, field): (&ArrayRef, &Arc<Field>)| {
        let is_as_described =
            into_pg_type(column.data_type()).ok() == into_pg_type(field.data_type()).ok();
        let to = if is_as_described { column.data_type() } else { field.data_type() };
        let cast =
            cast_with_options(column, to, &CastOptions { safe: false, ..CastOptions::default() })?;
        Ok((Field::clone(field).with_data_type(to.clone()).with_nullable(true), cast))
    };
    let conformed = rows
        .columns()
        .iter()
        .zip(described.fields())
        .map(cast)
        .collect::<Result<(Vec<_>, Vec<_>), _>>();
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    let conformed = conformed.and_then(|(fields, columns)| {
        RecordBatch::try_new_with_options(Schema::new(fields).into(), columns, &options)
    });
    conformed.map_err(|error| failure(DATA_EXCEPTION, error))
}
