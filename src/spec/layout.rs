//! Where each field of one version of a binary item lies.
//!
//! A *variable part* is an array or text whose length is the value of an earlier field. When
//! records are reshaped, it is replaced by a *span* of eight bytes, which says where its data
//! starts and how many elements it has. So all samples of a layout have one width.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::{ByteOrder, Extent, Field, Scalar, Type, Versions};

pub const SPAN_BYTES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub versions: RangeInclusive<u64>,
    /// The bytes in a sample, with a span in place of each variable part.
    pub width: usize,
    pub places: Vec<FieldPlace>,
    pub variable_parts: Vec<VariablePart>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VariablePart {
    /// The byte offset of its span in the sample.
    pub at: usize,
    pub count: Scalar,
    pub element_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FieldPlace {
    /// Index into the item's fields.
    pub field: usize,
    /// Where the field's first value lies, counted from the start of the sample or, if the field is
    /// in a variable part, from the start of that part.
    pub scalar: Scalar,
    pub repeat: Repeat,
    /// Bits from one value to the next.
    pub stride: usize,
    pub valid: Option<(Scalar, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Repeat {
    Once,
    Times(usize),
    /// An array, whose length is in the span at this byte offset.
    Span(usize),
    /// One text, whose length in bytes is in the span at this byte offset.
    Text(usize),
}

/// The index of the field that is wrong, its column in `fields.csv`, and the message.
pub type LayoutMistake = (usize, &'static str, String);

impl Layout {
    /// One layout for each run of known versions that have the same fields.
    pub(super) fn all(
        fields: &[Field],
        known: &Versions,
        order: ByteOrder,
    ) -> Result<Vec<Self>, LayoutMistake> {
        let ranges = fields.iter().flat_map(|field| &field.versions.0).chain(&known.0);
        let edges = ranges.flat_map(|range| [Some(*range.start()), range.end().checked_add(1)]);
        let starts: Vec<u64> = edges.flatten().sorted().dedup().collect();
        let ends = starts.iter().skip(1).map(|next| next - 1).chain([u64::MAX]);
        let has_fields = |version| fields.iter().any(|field| field.versions.contains(version));
        (starts.iter().zip(ends))
            .filter(|&(&start, _)| known.contains(start) && has_fields(start))
            .map(|(&start, end)| Self::new(fields, start..=end, order))
            .collect()
    }

    fn new(
        fields: &[Field],
        versions: RangeInclusive<u64>,
        order: ByteOrder,
    ) -> Result<Self, LayoutMistake> {
        const WIDEST_BITS: usize = 8 << 24;
        let present: Vec<_> =
            fields.iter().positions(|field| field.versions.contains(*versions.start())).collect();
        let mut layout =
            Self { versions, width: 0, places: Vec::new(), variable_parts: Vec::new() };
        let mut bit = 0;
        let together = |&a: &usize, &b: &usize| {
            fields[a].group.is_some() && fields[a].group == fields[b].group
        };
        for group in present.chunk_by(together) {
            bit = layout.add(fields, group, bit, order)?;
            if bit > WIDEST_BITS {
                return Err((group[0], "count", "a sample is too large; stay under 16 MiB".into()));
            }
        }
        if bit % 8 != 0 {
            let advice =
                format!("the sample ends inside a byte; add a field of type u{}", 8 - bit % 8);
            return Err((present[present.len() - 1], "type", advice));
        }
        layout.width = bit / 8;
        layout.find_validity_bits(fields)?;
        Ok(layout)
    }

    /// Places one field, or a group that repeats together, at bit `start`. Returns the next free
    /// bit.
    fn add(
        &mut self,
        fields: &[Field],
        group: &[usize],
        start: usize,
        order: ByteOrder,
    ) -> Result<usize, LayoutMistake> {
        let first = &fields[group[0]];
        let (repeat, counter) = match (&first.count, &first.size) {
            (Some(Extent::Fixed(count)), _) => (Repeat::Times(*count), None),
            (Some(Extent::Field(name)), _) => (Repeat::Span(start / 8), Some((name, "count"))),
            (None, Some(Extent::Field(name))) => (Repeat::Text(start / 8), Some((name, "size"))),
            (None, _) => (Repeat::Once, None),
        };
        let (origin, mut stride) = (if counter.is_some() { 0 } else { start }, 0);
        let mut scalars = Vec::new();
        for &index in group {
            let field = &fields[index];
            let size = match &field.size {
                Some(Extent::Field(_))
                    if first.count.is_some() || group.len() > 1 || field.ty.is_number() =>
                {
                    return Err((
                        index,
                        "size",
                        "this size must be a number; only a single text or skip may vary".into(),
                    ));
                }
                Some(Extent::Field(_)) => Some(1),
                Some(Extent::Fixed(size)) => Some(*size),
                None => None,
            };
            let bits = field.ty.width(size).map_err(|message| (index, "size", message))?;
            if field.count != first.count {
                return Err((
                    index,
                    "count",
                    "the fields of a group repeat together; give them one count".into(),
                ));
            }
            if !field.ty.is_number() && (origin + stride) % 8 != 0 {
                return Err((
                    index,
                    "type",
                    "this starts inside a byte; fill the byte with a bit field".into(),
                ));
            }
            scalars.push(Scalar {
                ty: field.ty,
                order: field.byte_order.unwrap_or(order),
                bit: origin + stride,
                bits,
            });
            stride += bits;
        }
        let has_text = scalars.iter().any(|scalar| !scalar.ty.is_number());
        if (counter.is_some() || has_text && first.count.is_some())
            && !(start.is_multiple_of(8) && stride.is_multiple_of(8))
        {
            return Err((
                group[0],
                "count",
                "this must repeat in whole bytes; fill them with a bit field".into(),
            ));
        }
        if let Some((name, column)) = counter {
            let count =
                self.single_integer(fields, name).map_err(|message| (group[0], column, message))?;
            self.variable_parts.push(VariablePart {
                at: start / 8,
                count,
                element_bytes: stride / 8,
            });
        }
        let places = group.iter().zip(scalars);
        self.places.extend(places.map(|(&field, scalar)| FieldPlace {
            field,
            scalar,
            repeat,
            stride,
            valid: None,
        }));
        Ok(match repeat {
            Repeat::Once => start + stride,
            Repeat::Times(count) => start.saturating_add(stride.saturating_mul(count)),
            Repeat::Span(_) | Repeat::Text(_) => start + 8 * SPAN_BYTES,
        })
    }

    fn find_validity_bits(&mut self, fields: &[Field]) -> Result<(), LayoutMistake> {
        for index in 0..self.places.len() {
            let field = self.places[index].field;
            let Some((name, bit)) = &fields[field].valid else { continue };
            let flags =
                self.single_integer(fields, name).map_err(|message| (field, "valid", message))?;
            if *bit as usize >= flags.bits {
                return Err((
                    field,
                    "valid",
                    format!("`{name}` has no bit {bit}; count from 0, the lowest"),
                ));
            }
            self.places[index].valid = Some((flags, *bit));
        }
        Ok(())
    }

    fn single_integer(&self, fields: &[Field], name: &str) -> Result<Scalar, String> {
        let usable = || {
            self.places
                .iter()
                .filter(|place| place.repeat == Repeat::Once && place.scalar.ty.is_integer())
        };
        let found = usable().find(|place| fields[place.field].name == name);
        found.map(|place| place.scalar).ok_or_else(|| {
            let advice =
                super::suggest(name, usable().map(|place| fields[place.field].name.as_str()));
            format!(
                "`{name}` is no earlier integer field in version {}; {advice}",
                self.versions.start()
            )
        })
    }

    /// The places of the fields that become columns.
    pub fn stored(&self) -> impl Iterator<Item = &FieldPlace> {
        self.places.iter().filter(|place| place.scalar.ty != Type::Skip)
    }
}
