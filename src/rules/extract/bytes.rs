//! Reads a field out of binary samples, with one strided loop for each width.

use arrow::array::{AsArray, RecordBatch, StringBuilder};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::Int32Type;
use encoding_rs::Encoding;
use ranlake_format::binary::text;
use ranlake_spec::{ByteOrder, FieldPlace, Repeat, Scalar};

use super::raw::{Raw, Stored};

/// The two columns of `batch` are the samples, and the heap that their spans point into.
pub fn read(batch: &RecordBatch, place: FieldPlace, encoding: &'static Encoding) -> Raw {
    let samples = batch.column(0).as_fixed_size_binary();
    let (samples, width) = (samples.value_data(), samples.value_length() as usize);
    let heap = batch.column(1).as_run::<Int32Type>().values().as_binary::<i32>().value(0);
    let each = || samples.chunks_exact(width);
    // The bytes in which a sample's values lie, and how many there are.
    let run = |sample| match place.repeat {
        Repeat::Once => (sample, 1),
        Repeat::Times(count) => (sample, count),
        Repeat::Span(at) | Repeat::Text(at) => {
            let (start, count) = span_at(sample, at);
            (
                &heap[start..][..count * place.stride / 8],
                if place.repeat == Repeat::Text(at) { 1 } else { count },
            )
        }
    };
    let is_valid =
        |sample| place.valid.is_none_or(|(flags, bit)| flags.raw(sample) >> bit & 1 == 1);
    let is_array = matches!(place.repeat, Repeat::Times(_) | Repeat::Span(_));
    let lists =
        is_array.then(|| (OffsetBuffer::from_lengths(each().map(|sample| run(sample).1)), None));
    let mut unfit = Vec::new();

    let values = if place.scalar.ty.is_number() {
        let mut bits = Vec::new();
        let gather = kernel(place.scalar, if is_array { place.stride } else { 8 * width });
        if is_array {
            bits.reserve(lists.as_ref().map_or(0, |(starts, _)| starts[starts.len() - 1] as usize));
            each().map(run).for_each(|(bytes, count)| {
                gather(place.scalar, bytes, place.stride, count, &mut bits)
            });
        } else {
            gather(place.scalar, samples, 8 * width, each().len(), &mut bits);
        }
        let validity = || {
            BooleanBuffer::from_iter(
                each().flat_map(|sample| std::iter::repeat_n(is_valid(sample), run(sample).1)),
            )
        };
        Stored::Bits(bits, place.valid.map(|_| NullBuffer::new(validity())))
    } else {
        let (mut texts, mut count) = (StringBuilder::new(), 0);
        for sample in each() {
            let (bytes, length) = run(sample);
            for index in 0..length {
                let whole = matches!(place.repeat, Repeat::Text(_));
                let stored = if whole {
                    bytes
                } else {
                    &bytes[place.scalar.offset_by(index * place.stride).bytes()]
                };
                let read = is_valid(sample).then(|| text(stored, place.scalar, encoding));
                unfit.extend(matches!(read, Some(None)).then_some(count));
                texts.append_option(read.flatten());
                count += 1;
            }
        }
        Stored::Text(texts.finish())
    };
    Raw { values, lists, unfit }
}

/// Where a span starts in the heap, and how many elements it has.
fn span_at(sample: &[u8], at: usize) -> (usize, usize) {
    let span = sample[at..].first_chunk().map_or(0, |span| u64::from_le_bytes(*span));
    (span as u32 as usize, (span >> 32) as usize)
}

/// Appends the stored bits of `count` values, which lie `stride` bits apart.
type Gather = fn(Scalar, &[u8], usize, usize, &mut Vec<u64>);

fn kernel(scalar: Scalar, stride: usize) -> Gather {
    match scalar.bytes().len() {
        length if !stride.is_multiple_of(8) || 8 * length > stride => gather_any,
        1 => gather::<1>,
        2 => gather::<2>,
        3 => gather::<3>,
        4 => gather::<4>,
        8 => gather::<8>,
        _ => gather_any,
    }
}

/// The fast kernel, for values that each lie in `N` bytes and start at the same bit of a byte.
fn gather<const N: usize>(
    scalar: Scalar,
    bytes: &[u8],
    stride: usize,
    count: usize,
    out: &mut Vec<u64>,
) {
    let (first, step, mask) = (scalar.bit / 8, stride / 8, scalar.mask());
    let Some(before_last) = count.checked_sub(1) else { return };
    // Only the last value may have under `step` bytes left, so the others are read as exact chunks,
    // without a bounds check.
    let (others, last) = bytes[first..].split_at(before_last * step);
    let words = others.chunks_exact(step).chain([last]).map(|value| {
        let mut word = [0; 8];
        word[..N].copy_from_slice(&value[..N]);
        word
    });
    let shift = scalar.shift();
    match scalar.order {
        ByteOrder::Big => {
            out.extend(words.map(|word| u64::from_be_bytes(word) >> (64 - 8 * N + shift) & mask))
        }
        ByteOrder::Little => out.extend(words.map(|word| u64::from_le_bytes(word) >> shift & mask)),
    }
}

fn gather_any(scalar: Scalar, bytes: &[u8], stride: usize, count: usize, out: &mut Vec<u64>) {
    out.extend((0..count).map(|index| scalar.offset_by(index * stride).raw(bytes)));
}
