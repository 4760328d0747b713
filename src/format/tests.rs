//! Each of the three readers, through a [`Framer`].

use itertools::Itertools;
use ranlake_spec::{SECOND, SpecFolder};
use ranlake_unpack::ByteSums;

use super::*;

/// 2026-03-02 09:00 UTC, in Unix seconds.
const NINE: u32 = 1_772_442_000;
const DAY_LATER: i64 = (NINE as i64 + 86_400) * SECOND;

/// A spec in UTC whose `[source]` table starts with `source`.
fn spec(source: &str, tables: &[(&str, &str)]) -> Spec {
    let toml = format!("format_version = 1\nname = 'pm'\ntimezone = 'UTC'\n[source]\n{source}");
    let files = tables.iter().copied().chain([("spec.toml", toml.as_str())]);
    let files = files.map(|(name, text)| (name.into(), text.as_bytes().to_vec())).collect();
    Spec::check(&SpecFolder { name: "test".into(), files }).unwrap()
}

/// What a [`Framer`] gives for a chunk of files, in a form that is easy to compare.
struct Seen {
    /// Such as `A Cell=1 09:00+900 att=7`: station, object, start, period and values.
    records: Vec<String>,
    /// The fault of each file.
    faults: Vec<Option<Reason>>,
    rejects: Vec<Reason>,
}

fn read_files(spec: &Spec, files: &[impl AsRef<[u8]>]) -> Seen {
    let (mut chunk, mut members) = (Vec::new(), Vec::new());
    for (position, bytes) in files.iter().map(AsRef::as_ref).enumerate() {
        let range = chunk.len()..chunk.len() + bytes.len();
        let content = Ok(Content { range, sums: ByteSums::from_bytes(bytes) });
        members.push(Member { archive: 0, position, name: "file".into(), modified: 0, content });
        chunk.extend_from_slice(bytes);
    }
    let mut framer = Framer::new(spec, Memory(1 << 30), DAY_LATER);
    members.iter().for_each(|member| framer.add(member, &chunk));
    let framed = framer.take();
    let values = |record: &Record| {
        if !spec.is_named() {
            return format!("{}={:?}", record.item, &chunk[record.payload()]);
        }
        let counters = framed.counters.groups[record.item as usize].counters.iter();
        let row = record.payload.start;
        counters
            .filter_map(|(name, column)| Some(format!("{name}={}", column.value(row)?)))
            .join(" ")
    };
    let show = |record: &Record| {
        let [station, object] = [record.station, record.object].map(|id| framed.names.get(id));
        let start = spec.zone().show(record.time);
        format!("{station} {object} {}+{} {}", &start[11..16], record.period, values(record))
    };
    Seen {
        records: framed.records.iter().map(show).collect(),
        faults: framed.files.iter().map(|file| Some(file.fault.as_ref()?.reason)).collect(),
        rejects: framed.rejects.iter().map(|reject| reject.fault.reason).collect(),
    }
}

mod binary {
    use super::*;

    fn layout() -> Spec {
        let source = "format = 'binary'
            period = 3600
            [binary]
            byte_order = 'big'
            header = [
                { name = 'checksum', type = 'u16' },
                { name = 'station', type = 'u8' },
                { name = 'time', type = 'u32' },
            ]
            record = [
                { name = 'item', type = 'u8' },
                { name = 'object', type = 'u8' },
                { name = 'length', type = 'u8' },
            ]
            [binary.checksum]
            algorithm = 'ones_complement'";
        let items = ("items.csv", "item,id,shape\nm,1,list");
        spec(source, &[items, ("fields.csv", "item,field,type\nm,a,u8")])
    }

    /// A file of station 7, with a checksum that holds.
    fn file(start: u32, records: &[u8]) -> Vec<u8> {
        let mut bytes = [&[0, 0, 7][..], &start.to_be_bytes(), records].concat();
        let checksum = ByteSums::from_bytes(&bytes).ones_complement(2, true) as u16;
        bytes[..2].copy_from_slice(&checksum.to_be_bytes());
        bytes
    }

    #[test]
    fn records_are_framed_by_their_lengths_whatever_their_item() {
        let seen = read_files(&layout(), &[file(NINE, &[1, 4, 2, 10, 11, 9, 5, 1, 12])]);
        assert_eq!(seen.records, ["7 4 09:00+3600 1=[10, 11]", "7 5 09:00+3600 9=[12]"]);
    }

    #[test]
    fn a_wrong_checksum_costs_only_its_own_file() {
        let mut damaged = file(NINE, &[1, 4, 1, 10]);
        damaged[10] ^= 1;
        let seen = read_files(&layout(), &[damaged, file(NINE, &[1, 5, 1, 20])]);
        assert_eq!(seen.faults, [Some(Reason::Checksum), None]);
        assert_eq!(seen.records, ["7 5 09:00+3600 1=[20]"]);
    }

    #[test]
    fn a_faulty_file_gives_no_record_at_all() {
        let overlong = file(NINE, &[1, 4, 1, 10, 1, 5, 200, 11]);
        let next_week = file(NINE + 7 * 86_400, &[1, 4, 1, 10]);
        let seen = read_files(&layout(), &[overlong, next_week, vec![0; 3]]);
        assert_eq!(seen.faults, [Reason::BadFraming, Reason::BadTime, Reason::BadHeader].map(Some));
        assert_eq!(seen.records, [""; 0]);
    }
}

mod xml {
    use super::*;

    /// A file of TS 32.435 that lists the counters `att` and `succ`.
    fn file(station: &str, objects: &[(&str, &str)]) -> String {
        let objects = objects.iter().map(|(object, results)| {
            format!(r#"<measValue measObjLdn="{object}">{results}</measValue>"#)
        });
        format!(
            r#"<measCollecFile><measData><managedElement localDn="{station}"/><measInfo>
            <granPeriod duration="PT900S" endTime="2026-03-02T10:15:00+01:00"/>
            <measType p="1">att</measType><measType p="2">succ</measType>
            {}</measInfo></measData></measCollecFile>"#,
            objects.format("")
        )
    }

    fn read_xml(files: &[String]) -> Seen {
        read_files(&spec("format = '3gpp'", &[]), files)
    }

    #[test]
    fn results_find_their_counters_by_position_or_by_order() {
        let numbered = ("Cell=1", r#"<r p="2">5</r><r p="1">1,2,3</r>"#);
        let in_order = ("Cell=2", "<measResults>NIL 2.5</measResults>");
        assert_eq!(
            read_xml(&[file("A", &[numbered, in_order])]).records,
            ["A Cell=1 09:00+900 succ=5 att=1,2,3", "A Cell=2 09:00+900 succ=2.5"]
        );
    }

    #[test]
    fn too_few_results_cost_only_their_object() {
        let objects = [("Cell=1", "<r>7</r>"), ("Cell=2", "<r>8</r><r>9</r>")];
        let seen = read_xml(&[file("A", &objects)]);
        assert_eq!((seen.faults, seen.rejects), (vec![None], vec![Reason::BadLength]));
        assert_eq!(seen.records, ["A Cell=2 09:00+900 att=8 succ=9"]);
    }

    #[test]
    fn a_second_report_of_an_object_fills_gaps_and_changes_no_value() {
        let objects = [
            ("Cell=1", r#"<r p="1">1</r>"#),
            ("Cell=2", "<r>3</r><r>4</r>"),
            ("Cell=1", "<r>9</r><r>2</r>"),
        ];
        let seen = read_xml(&[file("A", &objects)]);
        assert_eq!(seen.rejects, [Reason::DuplicateRecord]);
        assert_eq!(
            seen.records,
            ["A Cell=1 09:00+900 att=1 succ=2", "A Cell=2 09:00+900 att=3 succ=4"]
        );
    }

    #[test]
    fn a_file_that_is_cut_short_leaves_no_value_behind() {
        let cut = file("A", &[("Cell=1", "<r>1</r><r>2</r>")]).replace("</measCollecFile>", "");
        let seen = read_xml(&[cut, file("B", &[("Cell=1", r#"<r p="2">4</r>"#)]), "<a/>".into()]);
        assert_eq!(seen.faults, [Some(Reason::BadSyntax), None, Some(Reason::Unsupported)]);
        assert_eq!(seen.records, ["B Cell=1 09:00+900 succ=4"]);
    }
}

mod delimited {
    use super::*;

    fn read_text(settings: &str, text: &str) -> Seen {
        let source = format!("format = 'delimited'\nperiod = 900\n[delimited]\n{settings}");
        read_files(&spec(&source, &[]), &[text])
    }

    #[test]
    fn a_title_and_units_are_passed_over_and_a_decimal_comma_is_read() {
        let text =
            "Daily export\nstation;object;time;att;load\n;;;1;%\nA;1;2026-03-02 09:15;7;4,5\n";
        let seen = read_text("", text);
        assert_eq!(seen.records, ["A 1 09:15+900 att=7 load=4.5"]);
        assert!(seen.rejects.is_empty(), "{:?}", seen.rejects);
    }

    #[test]
    fn the_long_form_gives_one_record_for_all_counters_of_an_object() {
        let text = "station,object,time,name,value\n\
            A,1,2026-03-02 09:00,att,7\nA,2,2026-03-02 09:00,att,8\nA,1,2026-03-02 09:00,succ,5\n";
        assert_eq!(
            read_text("counter = 'name'\nvalue = 'value'", text).records,
            ["A 1 09:00+900 att=7 succ=5", "A 2 09:00+900 att=8"]
        );
    }

    #[test]
    fn a_line_with_a_cell_too_many_costs_only_itself() {
        let text = "station,object,time,att\nA,1,2026-03-02 09:00,7,7\nA,2,2026-03-02 09:00,8\n";
        let seen = read_text("", text);
        assert_eq!((seen.faults, seen.rejects), (vec![None], vec![Reason::BadLength]));
        assert_eq!(seen.records, ["A 2 09:00+900 att=8"]);
    }

    #[test]
    fn an_ambiguous_comma_needs_the_spec_to_name_the_decimal_mark() {
        let text = "station;object;time;att\nA;1;2026-03-02 09:00;1,234\n";
        assert_eq!(read_text("", text).faults, [Some(Reason::BadSyntax)]);
        assert_eq!(read_text("decimal = '.'", text).records, ["A 1 09:00+900 att=1234"]);
        assert_eq!(read_text("decimal = ','", text).records, ["A 1 09:00+900 att=1.234"]);
    }
}
