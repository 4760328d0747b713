//! Where each field of one version of a binary item lies.
//!
//! A *variable part* is an array or text whose length is the value of an earlier field, or the
//! rest of the record. When records are reshaped, it is replaced by a *span* of eight bytes, which says where its data
//! starts and how many elements it has. So all samples of a layout have one width.

use std::ops::{Range, RangeInclusive};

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
    /// The field that counts its elements. `None` if it takes the rest of the record.
    pub count: Option<Scalar>,
    pub element_bytes: usize,
}

/// How one sample lies in a file, where its variable parts have their real lengths.
pub struct SampleExtent {
    pub length: usize,
    /// For each variable part, the offset of its span in the layout, and its bytes in the sample.
    pub variable_parts: Vec<(usize, Range<usize>)>,
}

impl SampleExtent {
    /// Moves a value from its place in the layout to its place in this sample.
    pub fn locate(&self, scalar: Scalar) -> Scalar {
        Scalar { bit: 8 * self.offset_of(scalar.bit / 8) + scalar.bit % 8, ..scalar }
    }

    fn offset_of(&self, byte: usize) -> usize {
        let before = self.variable_parts.iter().rfind(|(at, _)| *at < byte);
        before.map_or(byte, |(at, bytes)| bytes.end + byte - at - SPAN_BYTES)
    }
}

impl VariablePart {
    /// How many elements the part has. `count` reads its field, and `rest` is the bytes left of the
    /// record. `None` if the elements do not fit those.
    #[inline]
    pub fn elements(&self, count: impl Fn(Scalar) -> u64, rest: usize) -> Option<usize> {
        let Some(field) = self.count else {
            return rest.is_multiple_of(self.element_bytes).then_some(rest / self.element_bytes);
        };
        let count = usize::try_from(field.integer(count(field))?).ok()?;
        (count.checked_mul(self.element_bytes)? <= rest).then_some(count)
    }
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
            if layout.takes_the_rest() {
                let advice = "an earlier field takes the `rest` of the record; put that one last";
                return Err((group[0], "field", advice.into()));
            }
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
            let count = match self.single_integer(fields, name) {
                Err(_) if name == "rest" => None,
                count => Some(count.map_err(|message| (group[0], column, message))?),
            };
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

    pub fn takes_the_rest(&self) -> bool {
        self.variable_parts.last().is_some_and(|part| part.count.is_none())
    }

    /// Measures the sample that `bytes` start with. `None` if they end before it does.
    pub fn extent(&self, bytes: &[u8]) -> Option<SampleExtent> {
        let mut extent = SampleExtent { length: 0, variable_parts: Vec::new() };
        for part in &self.variable_parts {
            let start = extent.offset_of(part.at);
            let (before, rest) = bytes.split_at_checked(start)?;
            let elements = part.elements(|field| extent.locate(field).raw(before), rest.len())?;
            extent.variable_parts.push((part.at, start..start + elements * part.element_bytes));
        }
        extent.length = extent.offset_of(self.width);
        (extent.length <= bytes.len()).then_some(extent)
    }

    /// The places of the fields that become columns.
    pub fn stored(&self) -> impl Iterator<Item = &FieldPlace> {
        self.places.iter().filter(|place| place.scalar.ty != Type::Skip)
    }
}
