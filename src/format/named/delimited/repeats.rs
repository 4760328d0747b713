//! When the clocks go back, a day's file has two rows for one local time. Their order tells them
//! apart.

use foldhash::HashMap;
use itertools::Itertools;
use ranlake_base::verdict::Fault;
use ranlake_spec::heading;

use super::header::{ColumnRole, digest};
use super::keys::{LineKey, LineKeyReader, LineTime};
use super::line::Line;
use super::table::TextTable;

pub struct RepeatedTimes<'a> {
    table: &'a TextTable<'a>,
    keys: &'a LineKeyReader<'a>,
    /// For the offset of each line, whether it has the later of the two times. A line is absent if
    /// the file's order does not tell.
    is_later: Option<HashMap<usize, bool>>,
}

/// A line at a repeated time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RepeatedLine {
    /// Equal for the lines that give the same counters of one object in one night.
    series: u64,
    offset: usize,
    earlier: i64,
}

impl<'a> RepeatedTimes<'a> {
    pub fn new(table: &'a TextTable, keys: &'a LineKeyReader) -> Self {
        Self { table, keys, is_later: None }
    }

    pub fn time_of(&mut self, line: Line, time: LineTime) -> Result<i64, Fault> {
        let Some(readings) = time.repeated else { return Ok(time.likely) };
        let is_later = match &self.is_later {
            Some(known) => known,
            None => {
                let lines = self.lines()?;
                let all_series = lines.chunk_by(|a, b| a.series == b.series);
                self.is_later.insert(all_series.flat_map(tell_apart).collect())
            }
        };
        Ok(is_later.get(&line.offset).map_or(time.likely, |&later| readings[usize::from(later)]))
    }

    /// The lines at repeated times, sorted by series and then by offset.
    fn lines(&self) -> Result<Vec<RepeatedLine>, Fault> {
        let (mut lines, mut headers) = (Vec::new(), HashMap::default());
        self.table.walk(&mut |offset, line| {
            if let Ok(line) = line
                && let Ok(LineKey { station, item, object, time, period }) = self.keys.read(line)
                && let Some([earlier, _]) = time.repeated
            {
                let wide =
                    *headers.entry(line.header.offset).or_insert_with(|| line.header.digest());
                let counters = (wide, line.cell(ColumnRole::Counter).map(heading));
                let night = self.table.spec.zone().date(earlier);
                let series = digest((station, heading(item), object, period, counters, night));
                lines.push(RepeatedLine { series, offset, earlier });
            }
            Ok(())
        })?;
        lines.sort_unstable();
        Ok(lines)
    }
}

/// Returns each line's offset, and whether it has the later time. Of two lines at one local time,
/// the first has the earlier. A line without a twin is decided only if the series steps back
/// exactly once: in 02:00, 02:30, 02:15, the last line has the later time.
fn tell_apart(series: &[RepeatedLine]) -> Vec<(usize, bool)> {
    let steps_back = series.windows(2).filter(|pair| pair[1].earlier <= pair[0].earlier);
    let turn = steps_back.exactly_one().ok().map(|pair| pair[1].offset);
    let mut known = Vec::new();
    for offsets in series.iter().map(|line| (line.earlier, line.offset)).into_group_map().values() {
        match offsets[..] {
            [lone] => known.extend(turn.map(|turn| (lone, lone >= turn))),
            _ => known.extend(offsets.iter().map(|&offset| (offset, offset != offsets[0]))),
        }
    }
    known
}
