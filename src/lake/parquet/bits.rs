//! Parquet's two bit-level encodings: the RLE and bit-packing hybrid, and DELTA_BINARY_PACKED.

use multiversion::multiversion;

/// The number of values in a miniblock. So many values fill whole bytes at any bit width.
const GROUP: usize = 32;

pub fn width_of(greatest: u64) -> usize {
    (u64::BITS - greatest.leading_zeros()) as usize
}

fn varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn zigzag(number: i64, out: &mut Vec<u8>) {
    varint((number << 1 ^ number >> 63) as u64, out);
}

/// The hybrid encoding of runs, each given as a value and its count.
pub fn runs(runs: impl Iterator<Item = (u32, usize)>, width: usize, out: &mut Vec<u8>) {
    for (value, count) in runs.filter(|run| run.1 > 0) {
        varint((count as u64) << 1, out);
        // A copy of a fixed length needs no call.
        out.extend_from_slice(&value.to_le_bytes());
        out.truncate(out.len() - 4 + width.div_ceil(8));
    }
}

/// The hybrid encoding of `values`, either wholly as runs or wholly bit-packed, whichever is
/// shorter.
#[multiversion(targets("x86_64+avx2"))]
pub fn hybrid(values: &[u32], width: usize, out: &mut Vec<u8>) {
    let changes = values.iter().zip(values.iter().skip(1)).filter(|(a, b)| a != b).count();
    if changes * (8 + width.next_multiple_of(8)) <= values.len() * width {
        return runs(values.chunk_by(PartialEq::eq).map(|run| (run[0], run.len())), width, out);
    }
    let eights = values.len().div_ceil(8);
    varint((eights as u64) << 1 | 1, out);
    let end = out.len() + eights * width;
    for values in values.chunks(GROUP) {
        let mut group = [0; GROUP];
        group.iter_mut().zip(values).for_each(|(wide, &value)| *wide = value.into());
        pack(&group, width, out);
    }
    out.truncate(end);
}

/// The hybrid encoding of `count` bits that are packed already.
pub fn bitmap(bytes: &[u8], count: usize, out: &mut Vec<u8>) {
    varint((count.div_ceil(8) as u64) << 1 | 1, out);
    out.extend_from_slice(&bytes[..count.div_ceil(8)]);
}

/// DELTA_BINARY_PACKED, in blocks of 128 with four miniblocks, as every writer makes them.
#[multiversion(targets("x86_64+avx2+lzcnt"))]
pub fn deltas(values: &[i64], out: &mut Vec<u8>) {
    const BLOCK: usize = 4 * GROUP;
    [BLOCK, 4, values.len()].into_iter().for_each(|number| varint(number as u64, out));
    zigzag(values.first().copied().unwrap_or(0), out);
    for (before, block) in
        values.chunks(BLOCK).zip(values.get(1..).unwrap_or_default().chunks(BLOCK))
    {
        let differences =
            || block.iter().zip(before).map(|(value, before)| value.wrapping_sub(*before));
        // Every processor has a vector minimum for 32-bit numbers, and few have one for 64 bits.
        let is_narrow = block.iter().fold(before[0], |all, value| all | value) >> 31 == 0;
        let least = match is_narrow {
            true => {
                differences().map(|difference| difference as i32).fold(i32::MAX, i32::min).into()
            }
            false => differences().fold(i64::MAX, i64::min),
        };
        let mut groups = [[0; GROUP]; 4];
        for (slot, difference) in groups.as_flattened_mut().iter_mut().zip(differences()) {
            *slot = difference.wrapping_sub(least) as u64;
        }
        let widths =
            groups.each_ref().map(|group| width_of(group.iter().fold(0, |all, value| all | value)));
        zigzag(least, out);
        out.extend(widths.map(|width| width as u8));
        groups.iter().zip(widths).for_each(|(group, width)| pack(group, width, out));
    }
}

/// Appends `4 * width` bytes, the lowest bits first.
fn pack(group: &[u64; GROUP], width: usize, out: &mut Vec<u8>) {
    // With a constant width the loop unrolls into shifts by constants.
    macro_rules! unrolled {
        ($($width:literal)*) => {
            match width {
                0 => {}
                $($width => pack_at(group, $width, out),)*
                _ => pack_at(group, width, out),
            }
        };
    }
    unrolled!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33);
}

#[inline(always)]
fn pack_at(group: &[u64; GROUP], width: usize, out: &mut Vec<u8>) {
    let mut words = [0u64; GROUP + 1];
    // Unrolled by a macro, because the compiler does not unroll a loop of this length.
    macro_rules! each {
        ($($index:literal)*) => {$(
            let (word, shift) = (width.wrapping_mul($index) / 64, width.wrapping_mul($index) % 64);
            words[word] |= group[$index] << shift;
            words[word + 1] |= if shift + width > 64 { group[$index] >> (64 - shift) } else { 0 };
        )*};
    }
    each!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
    let mut bytes = [[0; 8]; GROUP];
    for word in 0..width.div_ceil(2) {
        bytes[word] = words[word].to_le_bytes();
    }
    out.extend_from_slice(&bytes.as_flattened()[..4 * width]);
}
