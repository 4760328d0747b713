//! One number for a member's position in a delivery, however deep it is nested. The ledger stores
//! it.
//!
//! The position of an entry of the delivery itself is its index. Any other position is [`NESTED`]
//! plus a path, whose characters are read as hexadecimal digits: `12f3` is entry 3 inside entry 12,
//! and `12d0` is the first of several zip entries that share entry 12's name. So a position depends
//! on no spec, no limit and no other member.

const NESTED: usize = 1 << 62;

/// The marks that may follow an index in a path. They sort as their members come in the delivery.
const DUPLICATE: char = 'd';
const END: char = 'e';
const INSIDE: char = 'f';

/// The position of entry `index` in the archive at position `outer`, or in the delivery itself.
/// `None` if the path is too long.
pub(super) fn for_entry(
    outer: Option<usize>,
    index: usize,
    duplicate: Option<usize>,
) -> Option<usize> {
    let own = outer.map_or(Some(index), |outer| extend(outer, INSIDE, index))?;
    duplicate.map_or(Some(own), |duplicate| extend(own, DUPLICATE, duplicate))
}

/// A key that sorts positions as their members come in the delivery.
pub fn order(position: usize) -> impl Ord {
    let path = format!("{}{END}", path(position));
    let indexes = path.split(char::is_alphabetic).map(|index| index.parse().unwrap_or(0usize));
    indexes.zip(path.chars().filter(|mark| mark.is_alphabetic())).collect::<Vec<_>>()
}

fn extend(position: usize, mark: char, index: usize) -> Option<usize> {
    let path = usize::from_str_radix(&format!("{}{mark}{index}", path(position)), 16).ok()?;
    (path < NESTED).then(|| NESTED + path)
}

fn path(position: usize) -> String {
    position.checked_sub(NESTED).map_or_else(|| position.to_string(), |path| format!("{path:x}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_differ_and_sort_as_their_members_come() {
        let at = |outer, index, duplicate| for_entry(outer, index, duplicate).unwrap();
        let (first, inner) = (at(None, 0, None), at(Some(0), 9, None));
        let positions = [
            at(None, 0, Some(0)),
            at(None, 0, Some(1)),
            first,
            at(Some(first), 0, None),
            inner,
            at(Some(inner), 0, None),
            at(Some(first), 10, None),
            at(None, 1, None),
            at(Some(96), 499_999, None),
            at(None, 499_999, None),
        ];
        assert!(positions.windows(2).all(|pair| order(pair[0]) < order(pair[1])));
        assert_eq!((first, positions[9]), (0, 499_999));
        assert_eq!(for_entry(Some(at(Some(499_999), 499_999, None)), 499_999, None), None);
    }
}
