//! Reshapes the records of one layout to batches of samples.

mod bytes;
mod counters;
mod samples;

use ranlake_base::Result;
use ranlake_format::Record;
pub use samples::{Samples, batch_of};

use super::pass::Pass;
use super::program::{Payload, Program};

/// Takes a bounded number of records off the front of `rest`. `None` if they hold no sample.
pub fn next_samples<'a>(
    pass: &mut Pass,
    program: &Program,
    rest: &mut &[&'a Record],
) -> Result<Option<Samples<'a>>> {
    match &program.payload {
        Payload::Bytes(layout) => bytes::next_samples(pass, program, layout, rest),
        Payload::Counters(slots) => counters::next_samples(pass, program, slots, rest).map(Some),
    }
}
