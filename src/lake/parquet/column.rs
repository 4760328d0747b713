//! Encodes one column of a row group: a dictionary page if it has one, then one data page with its
//! levels and values.

use std::cell::RefCell;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, ListArray};
use arrow::compute::{cast, filter, max_string, min_string, take};
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use multiversion::multiversion;
use parquet::basic::{Compression, Encoding as Method};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use ranlake_base::Result;
use ranlake_spec::{Column, Encoding, Kind};

use super::{bits, values};
use crate::stats::has_stats;

/// Appends the pages to `sink`.
pub fn encode(
    column: &Column,
    descriptor: ColumnDescPtr,
    array: &ArrayRef,
    encoding: Encoding,
    sink: &mut TrackedWrite<Vec<u8>>,
) -> Result<ColumnChunkMetaData> {
    let mut page = Vec::with_capacity(array.len());
    let (count, values, repeats) = match runs_of(array)?.filter(|_| column.kind != Kind::Boolean) {
        Some((values, repeats)) => {
            levels(&mut page, |out| bits::runs([(1, array.len())].into_iter(), 1, out));
            (array.len(), values, Some(repeats))
        }
        _ if column.array => {
            let (count, elements) = list_levels(array.as_list(), &mut page)?;
            (count, without_nulls(&elements)?, None)
        }
        _ => {
            let array = cast(array, column.element().data_type())?;
            levels(&mut page, |out| {
                match array.nulls().filter(|nulls| (1..nulls.len()).contains(&nulls.null_count())) {
                    Some(nulls) => bits::bitmap(&nulls.inner().sliced(), array.len(), out),
                    None => bits::runs(
                        [((array.null_count() == 0).into(), array.len())].into_iter(),
                        1,
                        out,
                    ),
                }
            });
            (array.len(), without_nulls(&array)?, None)
        }
    };
    let values::EncodedValues { method, dictionary } =
        values::encode(column, &values, repeats.as_deref(), encoding, &mut page);

    let size = page.len() + dictionary.as_ref().map_or(0, |(entries, _)| entries.len());
    let zstd = is_worth_compressing(method, size, count);
    let finish = |bytes: Vec<u8>| if zstd { compress(&bytes) } else { Ok(bytes) };
    let start = sink.bytes_written();
    let mut pages = SerializedPageWriter::new(sink);
    let (mut uncompressed, mut metadata) = (0, ColumnChunkMetaData::builder(descriptor));
    if let Some((entries, count)) = dictionary {
        let (size, num_values) = (entries.len(), count as u32);
        let page = Page::DictionaryPage {
            buf: finish(entries)?.into(),
            num_values,
            encoding: Method::PLAIN,
            is_sorted: false,
        };
        uncompressed += pages.write_page(CompressedPage::new(page, size))?.uncompressed_size;
        metadata = metadata.set_dictionary_page_offset(Some(start as i64));
    }
    let (size, num_values, def_level_encoding, rep_level_encoding) =
        (page.len(), count as u32, Method::RLE, Method::RLE);
    let page = Page::DataPage {
        buf: finish(page)?.into(),
        num_values,
        encoding: method,
        def_level_encoding,
        rep_level_encoding,
        statistics: None,
    };
    let written = pages.write_page(CompressedPage::new(page, size))?;
    if has_stats(column) {
        if let Some(statistics) = statistics(&values, array.null_count())? {
            metadata = metadata.set_statistics(statistics);
        }
    } else if column.source.is_some() && column.kind == Kind::Double && repeats.is_none() {
        // Settling an overlap asks only which rows have a named counter, and this mostly tells.
        let nulls = Some((count - values.len()) as u64);
        metadata = metadata.set_statistics(Statistics::double(None, None, None, nulls, false));
    }
    let metadata = metadata
        .set_compression(if zstd {
            Compression::ZSTD(Default::default())
        } else {
            Compression::UNCOMPRESSED
        })
        .set_encodings(vec![Method::PLAIN, Method::RLE, method])
        .set_num_values(count as i64)
        .set_data_page_offset(written.offset as i64)
        .set_total_compressed_size((sink.bytes_written() - start) as i64)
        .set_total_uncompressed_size((uncompressed + written.uncompressed_size) as i64);
    Ok(metadata.build()?)
}

/// The value and length of each run of equal values, if the array's form shows them and none is NULL.
fn runs_of(array: &ArrayRef) -> Result<Option<(ArrayRef, Vec<usize>)>> {
    if let Some(runs) = array.as_run_opt::<Int32Type>() {
        let ends = runs.run_ends().sliced_values().map(|end| end as usize);
        let lengths = ends.scan(0, |start, end| Some(end - std::mem::replace(start, end)));
        return Ok(
            (runs.values().null_count() == 0).then(|| (runs.values_slice(), lengths.collect()))
        );
    }
    let dictionary = array.as_dictionary_opt::<Int32Type>();
    let Some(dictionary) = dictionary.filter(|own| own.logical_null_count() == 0) else {
        return Ok(None);
    };
    let runs = dictionary.keys().values().chunk_by(|a, b| a == b);
    let (keys, lengths): (Vec<_>, _) = runs.map(|run| (run[0], run.len())).unzip();
    Ok(Some((take(dictionary.values(), &Int32Array::from(keys), None)?, lengths)))
}

fn is_worth_compressing(method: Method, bytes: usize, values: usize) -> bool {
    // Below this size, zstd's frame costs as much as compressing saves.
    const LEAST_BYTES: usize = 64;
    // Packed deltas shrink only if they take under 6 bits each, as those of rare events do.
    bytes >= LEAST_BYTES && (method != Method::DELTA_BINARY_PACKED || 8 * bytes < 6 * values)
}

/// Appends the levels that `write` encodes to `page`, after four bytes with their length.
fn levels(page: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = page.len();
    page.extend_from_slice(&[0; 4]);
    write(page);
    let length = (page.len() - start - 4) as u32;
    page[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

const NO_LIST: u32 = 0;
const EMPTY_LIST: u32 = 1;
const NULL_ELEMENT: u32 = 2;
const ELEMENT: u32 = 3;

/// Appends the repetition and definition levels of `lists` to `page`. Returns the number of levels,
/// and the elements that they stand for.
fn list_levels(lists: &ListArray, page: &mut Vec<u8>) -> Result<(usize, ArrayRef)> {
    let (elements, starts) = (lists.values(), lists.offsets());
    if lists.null_count() + elements.null_count() > 0 || starts.lengths().any(|length| length == 0)
    {
        return levels_with_gaps(lists, page);
    }
    let (first, count) = (starts[0] as usize, (starts[lists.len()] - starts[0]) as usize);
    let mut continues = vec![u8::MAX; count.div_ceil(8)];
    for place in starts[..lists.len()].iter().map(|&start| start as usize - first) {
        continues[place / 8] ^= 1 << (place % 8);
    }
    levels(page, |out| bits::bitmap(&continues, count, out));
    levels(page, |out| bits::runs([(ELEMENT, count)].into_iter(), 2, out));
    Ok((count, elements.slice(first, count)))
}

/// The slower case of [`list_levels`], where a list is NULL or empty, or an element is NULL.
fn levels_with_gaps(lists: &ListArray, page: &mut Vec<u8>) -> Result<(usize, ArrayRef)> {
    let elements = lists.values();
    let mut used = arrow::array::BooleanBufferBuilder::new(elements.len());
    let mut continues = arrow::array::BooleanBufferBuilder::new(elements.len());
    let mut defined = Vec::with_capacity(elements.len());
    for (row, range) in
        lists.offsets().windows(2).map(|ends| ends[0] as usize..ends[1] as usize).enumerate()
    {
        continues.append(false);
        if lists.is_null(row) || range.is_empty() {
            defined.push(if lists.is_null(row) { NO_LIST } else { EMPTY_LIST });
            continue;
        }
        continues.append_n(range.len() - 1, true);
        used.append_n(range.start - used.len(), false);
        used.append_n(range.len(), true);
        match elements.nulls() {
            Some(nulls) => defined.extend(
                range.map(|place| if nulls.is_null(place) { NULL_ELEMENT } else { ELEMENT }),
            ),
            None => defined.resize(defined.len() + range.len(), ELEMENT),
        }
    }
    used.append_n(elements.len() - used.len(), false);
    levels(page, |out| bits::bitmap(continues.as_slice(), defined.len(), out));
    levels(page, |out| bits::hybrid(&defined, 2, out));
    Ok((defined.len(), filter(elements, &used.finish().into())?))
}

fn without_nulls(array: &ArrayRef) -> Result<ArrayRef> {
    let present = array.nulls().map(|nulls| BooleanArray::from(nulls.inner().clone()));
    Ok(present.map_or(Ok(array.clone()), |present| filter(array, &present))?)
}

fn statistics(values: &ArrayRef, nulls: usize) -> Result<Option<Statistics>> {
    const LONGEST_TEXT: usize = 1024;
    let nulls = Some(nulls as u64);
    if let Some(texts) = values.as_string_opt::<i32>() {
        let bounds = [min_string(texts), max_string(texts)];
        let [least, greatest] = bounds.map(|text| text.map(Into::into));
        let is_short = bounds.iter().flatten().all(|text| text.len() <= LONGEST_TEXT);
        return Ok(is_short.then(|| Statistics::byte_array(least, greatest, None, nulls, false)));
    }
    let numbers = cast(values, &DataType::Int64)?;
    let (least, greatest) = bounds(numbers.as_primitive::<Int64Type>().values()).unzip();
    Ok(Some(Statistics::int64(least, greatest, None, nulls, false)))
}

#[multiversion(targets("x86_64+avx2"))]
fn bounds(numbers: &[i64]) -> Option<(i64, i64)> {
    let widen = |(least, greatest): (i64, i64), &next: &i64| (least.min(next), greatest.max(next));
    let &first = numbers.first()?;
    Some(numbers.iter().fold((first, first), widen))
}

fn compress(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    thread_local! {
        static ZSTD: RefCell<zstd::zstd_safe::CCtx<'static>> = RefCell::default();
    }
    ZSTD.with_borrow_mut(|context| {
        let mut packed = Vec::with_capacity(zstd::zstd_safe::compress_bound(bytes.len()));
        context
            .compress(&mut packed, bytes, 1)
            .map_err(|code| std::io::Error::other(zstd::zstd_safe::get_error_name(code)))?;
        Ok(packed)
    })
}
