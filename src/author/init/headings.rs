//! What the headings of exports usually mean. All of `init`'s guesses from words are here.

use std::sync::LazyLock;

use regex::RegexSet;

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Station,
    Object,
    /// What tells the rows of one object apart.
    Dimension,
    Period,
    /// The column that names a line's counter, in the long form.
    Counter,
    Value,
    Time,
    Hour,
    Minute,
    Start,
    End,
    /// The time at which the export was made.
    Saved,
    Minutes,
    Seconds,
    /// A number that names something, and measures nothing.
    Identifier,
    Count,
    Maximum,
    Minimum,
    Duration,
    Average,
    Good,
    Bad,
}

/// Each is matched against a heading's words in lower case, with one space between them.
const PATTERNS: [(Meaning, &str); 22] = [
    (
        Meaning::Station,
        r"^(lte |nr )?(station|site|standort|([eg] ?)?node ?b?|[eg] ?nb|e?rbs|(ln|mr|nr|w)?bts|ne|base( ?station)?|managed ?element|me ?context|network element|基站|网元)( function)? ?(name|id|code|no|number|名称)?$",
    ),
    (
        Meaning::Object,
        r"^(local |lte |nr ?|nr ?du ?|e? ?utran ?|geran ?)?(object|cell|zelle|(ln|nr|w)cel|sector|community|mo|dn|小区) ?(fdd|tdd|cu|du)? ?(name|id|code|no|number|名称)?$",
    ),
    (
        Meaning::Period,
        r"^((granularity|gran|report|measurement|rop) ?)?(period|granularity|interval|rop|周期|粒度)( duration| length)?( \(?(min|mins|minutes?|s|sec|secs|seconds?|分钟)\)?)?$",
    ),
    (
        Meaning::Dimension,
        r"^(qci|5qi|plmn|carrier|band|slice|target|neighbou?r|adjacent|\w*relation)( cell)?( name| id)?$",
    ),
    (Meaning::Counter, r"^(counter|kpi|metric|indicator) ?(name|id)?$"),
    (Meaning::Value, r"^((counter|kpi|metric) ?)?value$"),
    (
        Meaning::Time,
        r"time|date|\b(day|hour|hr|ts|epoch|start|begin|end|period|zeit|uhrzeit|datum|hora|fecha|heure)\b|时间|日期",
    ),
    (Meaning::Hour, r"^(hour|hr|hh|stunde|hora|heure|小时)( id| no| of day)?$"),
    (Meaning::Minute, r"^(min|minute)( id)?$"),
    (Meaning::Start, r"start|begin|\bfrom\b|开始"),
    (Meaning::End, r"\b(end|stop|finish)(time|date|ing)?\b|\bto\b|结束"),
    (Meaning::Saved, r"export|generat|creat|insert|updat|\bload|sav(e|ed)\b"),
    (Meaning::Minutes, r"\bmin|分钟"),
    (Meaning::Seconds, r"\b(s|secs?|seconds?)\b"),
    (
        Meaning::Identifier,
        r"(^|\s)(id|identity|code|index|pci|tac|lac|e?arfcn|band|sub ?network|latitude|longitude|year|month|week)$",
    ),
    (Meaning::Count, r"\b(num|numerator|den|denom|denominator|sum|samp|samples)$"),
    (Meaning::Maximum, r"\b(max|maximum|peak)\b|最大"),
    (Meaning::Minimum, r"(^|\s)(min|minimum)(\s|$)|最小"),
    (Meaning::Duration, r"outage|downtime|duration|\btime min$"),
    (
        Meaning::Average,
        r"%|\bavail$|(rate|ratio|bps)\b|\b(avg|average|mean|median|pct|percent|percentage|per|util\w*|\w*availability|accessibility|retainability|efficiency|throughput|latency|dbm?|cqi|rsrp|rsrq|rssi|sinr|bler|sr|cssr|hosr|dcr)\b|率|平均",
    ),
    (
        Meaning::Good,
        r"success|\bsucc|\bavailability|accessibility|throughput|\b(sr|cssr|hosr)\b|成功",
    ),
    (Meaning::Bad, r"drop|fail|loss|outage|unavail|latency|\b(bler|dcr)\b|掉"),
];

impl Meaning {
    pub fn fits(self, heading: &str) -> bool {
        static ALL: LazyLock<RegexSet> = LazyLock::new(|| {
            RegexSet::new(PATTERNS.map(|own| own.1)).expect("the patterns are constants")
        });
        ALL.matches(&words(heading)).iter().any(|index| PATTERNS[index].0 == self)
    }
}

/// `avg thp (kbit per s)` for `AvgThp(kbit/s)`.
fn words(heading: &str) -> String {
    let (mut text, letters) = (String::new(), Vec::from_iter(heading.chars()));
    for (index, &letter) in letters.iter().enumerate() {
        let is_lower = |index: usize| letters.get(index).is_some_and(|own| own.is_lowercase());
        let starts_a_word =
            letter.is_uppercase() && (is_lower(index.wrapping_sub(1)) || is_lower(index + 1));
        match letter {
            '/' if letters.get(index + 1) == Some(&'s') => text.push_str(" per "),
            '(' | '[' | '（' => text.push_str(" ("),
            ')' | ']' | '）' => text.push_str(") "),
            _ if starts_a_word => text.extend([' ', letter]),
            _ => text.push(if letter.is_alphanumeric() || letter == '%' { letter } else { ' ' }),
        }
    }
    Vec::from_iter(text.split_whitespace()).join(" ").replace("( ", "(").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::Meaning::*;

    #[test]
    fn a_word_counts_only_where_it_means_it() {
        for (meaning, fitting, others) in [
            (
                Station,
                &["eNodeB", "gNodeB Function Name", "LNBTS name", "base_id", "ERBS"][..],
                &["Site Energy"][..],
            ),
            (
                Object,
                &["EUtranCellFDD", "CELLNAME", "NRCellDU", "Local Cell ID"],
                &["Cell Availability"],
            ),
            (
                Period,
                &["Period (min)", "Granularity Period", "PERIOD_DURATION"],
                &["PERIOD_START_TIME"],
            ),
            (Minimum, &["Min CQI", "MinCQI", "RSRP.Min"], &["Outage (min)", "Terminated Calls"]),
            (
                Average,
                &["Drop Ratio", "PRB use (%)", "DL (Mbit/s)", "AvgUsers"],
                &["Pages Generated", "Duration"],
            ),
        ] {
            fitting.iter().for_each(|heading| assert!(meaning.fits(heading), "{heading}"));
            others.iter().for_each(|heading| assert!(!meaning.fits(heading), "{heading}"));
        }
    }
}
