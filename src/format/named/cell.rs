//! One value of a named counter, and the form that decides its column.

#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub counter: u32,
    pub form: Form,
    /// Its text in [`super::Counters`].
    pub start: u32,
    pub end: u32,
}

/// Depends on the value alone, so that no column's type depends on which file came first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Number,
    /// Numbers or blanks, with commas between.
    List,
    Text,
}

impl Form {
    pub const ALL: [Self; 3] = [Self::Number, Self::List, Self::Text];

    pub fn of(text: &str) -> Self {
        let (mut digits, mut commas) = (0, false);
        for byte in text.bytes() {
            match byte {
                b'0'..=b'9' if digits < EXACT_DIGITS => digits += 1,
                b',' => (digits, commas) = (0, true),
                _ => return Self::of_unusual(text),
            }
        }
        if commas { Self::List } else { Self::Number }
    }

    fn of_unusual(text: &str) -> Self {
        if is_number(text) {
            Self::Number
        } else if text.contains(',')
            && text.split(',').map(str::trim).all(|part| is_blank(part) || is_number(part))
        {
            Self::List
        } else {
            Self::Text
        }
    }
}

/// A double holds every integer of this many digits.
const EXACT_DIGITS: usize = 15;

pub fn is_blank(text: &str) -> bool {
    text.is_empty() || text.eq_ignore_ascii_case("NIL") || text.eq_ignore_ascii_case("NULL")
}

/// Whether a double holds it. A fraction may be rounded, but an integer may not.
fn is_number(text: &str) -> bool {
    let Some(number) = text.parse::<f64>().ok().filter(|number| number.is_finite()) else {
        return false;
    };
    let is_integer = !text.contains(['.', 'e', 'E']);
    !is_integer || text.parse::<i128>().is_ok_and(|integer| integer == number as i128)
}
