//! The Parquet schema of a table's files, which encodes row groups and assembles them into files.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use foldhash::HashMap;
use parquet::arrow::ArrowSchemaConverter;
use parquet::file::writer::TrackedWrite;
use parquet::schema::types::SchemaDescPtr;
use ranlake_base::Result;
use ranlake_spec::{Column, Encoding, Schema};

use super::column;
use super::file::{AssembledFile, ColumnChunk, FilePieces};
use super::group::{FileSlice, RowGroup};

pub struct FileSchema {
    columns: Vec<Column>,
    places: HashMap<String, usize>,
    pub(super) descriptor: SchemaDescPtr,
}

impl FileSchema {
    pub fn new(schema: &Schema) -> Result<Self> {
        let columns = schema.stored_columns();
        let fields =
            arrow::datatypes::Schema::new(Vec::from_iter(columns.iter().map(Column::field)));
        let descriptor = Arc::new(ArrowSchemaConverter::new().convert(&fields)?);
        let places = columns.iter().map(|column| column.name.clone()).zip(0..).collect();
        Ok(Self { columns, places, descriptor })
    }

    /// Encodes the columns of `rows` as one row group. Each must have the table's type for it, or
    /// be a run-end encoded array or a dictionary of that type.
    pub fn encode(&self, rows: &RecordBatch, encoding: Encoding) -> Result<RowGroup> {
        let named = rows.schema_ref().fields().iter().zip(rows.columns());
        let placed =
            named.filter_map(|(field, array)| Some((*self.places.get(field.name())?, array)));
        let mut arrays: Vec<_> = placed.collect();
        arrays.sort_by_key(|(place, _)| *place);
        self.encode_columns(rows.num_rows(), &arrays, encoding)
    }

    fn encode_columns(
        &self,
        rows: usize,
        arrays: &[(usize, &ArrayRef)],
        encoding: Encoding,
    ) -> Result<RowGroup> {
        let mut pages = TrackedWrite::new(Vec::with_capacity(2 * rows * arrays.len()));
        let mut chunks = Vec::with_capacity(arrays.len());
        for &(place, array) in arrays {
            let (column, descriptor) = (&self.columns[place], self.descriptor.column(place));
            chunks.push(column::encode(column, descriptor, array, encoding, &mut pages)?);
        }
        let mut bytes = pages.into_inner()?;
        bytes.shrink_to_fit();
        Ok(RowGroup { rows, bands: vec![(FileSlice { start: 0, bytes: bytes.into() }, chunks)] })
    }

    /// Columns that a row group lacks are filled with NULL.
    pub fn assemble(&self, groups: Vec<RowGroup>) -> Result<AssembledFile> {
        let mut file = FilePieces::new(self.descriptor.clone());
        for group in groups {
            let mut chunks = vec![None; self.columns.len()];
            self.put_in_place(&group, &mut chunks);
            let nulls =
                self.nulls(group.rows, (0..chunks.len()).filter(|&place| chunks[place].is_none()))?;
            self.put_in_place(&nulls, &mut chunks);
            file.add_group(group.rows, chunks.into_iter().flatten())?;
        }
        file.finish()
    }

    fn put_in_place<'g>(&self, group: &'g RowGroup, chunks: &mut [Option<ColumnChunk<'g>>]) {
        for (slice, band) in &group.bands {
            for chunk in band {
                if let Some(&place) = self.places.get(&chunk.column_path().parts()[0]) {
                    chunks[place] = Some((slice, chunk));
                }
            }
        }
    }

    fn nulls(&self, rows: usize, places: impl Iterator<Item = usize>) -> Result<RowGroup> {
        let mut by_type = HashMap::default();
        let mut arrays = Vec::new();
        for place in places {
            let column = &self.columns[place];
            let nulls = || new_null_array(column.field().data_type(), rows);
            arrays.push((
                place,
                by_type.entry((column.kind, column.array)).or_insert_with(nulls).clone(),
            ));
        }
        let arrays: Vec<_> = arrays.iter().map(|(place, array)| (*place, array)).collect();
        self.encode_columns(rows, &arrays, Encoding::Tuned)
    }
}
