//! The scanner changes nothing: quick-xml alone reads the same from any file.

use std::fmt::Write;

use fastrand::Rng;
use ranlake_base::Memory;
use ranlake_spec::Spec;
use ranlake_unpack::{ByteSums, Content, Member};

use super::*;
use crate::{Framed, InputFile};

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn value(random: &mut Rng) -> String {
    let whole = |random: &mut Rng| (random.u64(..) >> random.u32(10..64)).to_string();
    let odd = ["", "NIL", "-3", "2.5", "007", "1,,3", "1,", "n/a", " 4 ", "1e3", "é", "a&amp;b"];
    match random.u8(..8) {
        0 => pick(random, &odd).into(),
        1 => (0..random.u8(2..6)).map(|_| whole(random)).collect::<Vec<_>>().join(","),
        _ => whole(random),
    }
}

/// A sound file of one dialect. Its lists start alike, as those of two software releases do.
fn file(random: &mut Rng, dialect: u8, indent: &str) -> String {
    let mut blocks = String::new();
    for _ in 0..random.u8(1..4) {
        let names = &["att", "succ", "drop", "load"][..random.usize(2..=4)];
        let each = |write: &mut dyn FnMut(usize, &str) -> String| -> String {
            (1..).zip(names).map(|(p, name)| format!("{indent}{}", write(p, name))).collect()
        };
        let mut objects = String::new();
        for _ in 0..random.u8(1..4) {
            let object = format!("Cell={}", random.u8(..4));
            let results = each(&mut |p, name| match (dialect, value(random)) {
                (0, value) => format!("<r p=\"{p}\">{value}</r>"),
                (1 | 5, value) => format!(" {value}"),
                (2, value) => format!("<r>{value}</r>"),
                (3, value) => format!("<{name}>{value}</{name}>"),
                (_, value) => format!("<V i=\"{p}\">{value}</V>"),
            });
            objects += &match dialect {
                0 => format!("<measValue measObjLdn=\"{object}\">{results}</measValue>"),
                1 => format!(
                    "<measValue measObjLdn=\"{object}\"><measResults>{results}</measResults></measValue>"
                ),
                2 => format!("<mv><moid>{object}</moid>{results}</mv>"),
                3 => format!(
                    "<PMMOResult><MO><baseId>s</baseId><DN>{object}</DN></MO><T>{results}</T></PMMOResult>"
                ),
                5 => format!("<object id=\"{object}\"><v>{results}</v></object>"),
                _ => format!("<Pm Dn=\"{object}\" UserLabel=\"s\">{results}</Pm>"),
            };
        }
        let list = match dialect {
            0 => each(&mut |p, name| format!("<measType p=\"{p}\">{name}</measType>")),
            1 => format!("<measTypes>{}</measTypes>", names.join(" ")),
            2 => each(&mut |_, name| format!("<mt>{name}</mt>")),
            _ => each(&mut |p, name| format!("<N i=\"{p}\">{name}</N>")),
        };
        blocks += &match dialect {
            0 | 1 => format!(
                "<measInfo><granPeriod duration=\"PT900S\" endTime=\"2026-03-02T09:15:00Z\"/>{list}{objects}</measInfo>"
            ),
            2 => format!("<mi><mts>20260302091500Z</mts><gp>900</gp>{list}{objects}</mi>"),
            3 => objects,
            5 => format!(
                "<measurement mrName=\"MR.A\"><smr>{}</smr>{objects}</measurement>",
                names.join(" ")
            ),
            _ => format!(
                "<Measurements><PmName>{list}</PmName><PmData>{objects}</PmData></Measurements>"
            ),
        };
    }
    match dialect {
        0 | 1 => format!(
            "<measCollecFile><measData><managedElement localDn=\"s\"/>{blocks}</measData></measCollecFile>"
        ),
        2 => format!("<mdc><md><neid><nedn>s</nedn></neid>{blocks}</md></mdc>"),
        3 => format!(
            "<OMeS><PMSetup startTime=\"2026-03-02T09:00Z\" interval=\"15\">{blocks}</PMSetup></OMeS>"
        ),
        5 => format!(
            "<bulkPmMrDataFile><fileHeader startTime=\"2026-03-02T09:00\"{indent} endTime=\"2026-03-02T09:15\" /><eNB id=\"s\">{blocks}</eNB></bulkPmMrDataFile>"
        ),
        _ => format!(
            "<PmFile><FileHeader><BeginTime>2026-03-02T09:00</BeginTime><EndTime>2026-03-02T09:15</EndTime></FileHeader>{blocks}</PmFile>"
        ),
    }
}

fn mutate(random: &mut Rng, text: &mut String) {
    #[rustfmt::skip]
    let pieces = [
        "<", ">", "/", "=", " id=\"7\"", " p=\"&#50;\"", "\"", "'", "&", ",", " ", "\r\n", "\t", "\u{c}", "\u{a0}", "0", "9", "-", "x:", "&#49;", "<!-- 1 -->",
        "<![CDATA[5]]>", "]]>", "<?pi?>", "<r/>", "<r p=\"2\"/>", "<r p='1'>8</r>", "<r p=\"4294967297\">8</r>", "<r>8</r>",
        "</r>", "<x:r p=\"1\">8</x:r>", "<r p=\"1\" n='>'>8</r >", "<att>8</att>", "<x>8</x>", "<x/>", "<measValue/>", "<mv/>", "<mt>more</mt>", "<measType p=\"2\">succ</measType>",
    ];
    let anywhere = |random: &mut Rng| text.floor_char_boundary(random.usize(..=text.len()));
    let after_a_tag = |from: usize| text[from..].find('>').map_or(from, |end| from + end + 1);
    let at = if random.bool() { anywhere(random) } else { after_a_tag(anywhere(random)) };
    let element = at..after_a_tag(after_a_tag(at));
    match random.u8(..12) {
        0 => text.truncate(at),
        1 => text.replace_range(at..text.ceil_char_boundary(at + 1), ""),
        2 | 3 => text.replace_range(element, ""),
        4 | 5 => {
            let copy = text[element].to_string();
            text.insert_str(at, &copy)
        }
        _ => text.insert_str(at, pick(random, &pieces)),
    }
}

/// The verdicts, records, rejects and values of `files`, and the bytes that were scanned.
fn read_all(spec: &Spec, files: &[String], walk: fn(&str) -> XmlWalker<'_>) -> (String, usize) {
    let (mut framed, mut known) = (Framed::default(), KnownMarkup::default());
    let (mut seen, mut scanned) = (String::new(), 0);
    for (number, text) in (0..).zip(files) {
        let content = &Content { range: 0..text.len(), sums: ByteSums::default() };
        let (name, memory, bytes) = ("a.xml".into(), Memory(1 << 30), text.as_bytes());
        let member =
            &Member { archive: 0, position: 0, name, modified: 0, content: Ok(content.clone()) };
        let input = InputFile { spec, memory, member, content, bytes, number, latest: i64::MAX };
        framed.counters.start_file(number);
        let mut rows = RowBuilder::new(&input, &mut framed);
        let read =
            read_with(walk, text, &FileParts::from_name(&input).unwrap(), &mut known, &mut rows);
        let verdict = read.and_then(|bytes| rows.finish().map(|()| scanned += bytes));
        writeln!(seen, "{verdict:?}").unwrap();
        if verdict.is_err() {
            framed.counters.drop_file();
        }
    }
    for record in &framed.records {
        writeln!(seen, "{} {record:?}", framed.names.get(record.object)).unwrap();
    }
    for reject in &framed.rejects {
        writeln!(seen, "{:?} {:?}", reject.item, reject.fault).unwrap();
    }
    for (name, counter) in framed.counters.groups.values().flat_map(|group| &group.counters) {
        writeln!(seen, "{name} {:?}", counter.values(0..u32::MAX).collect::<Vec<_>>()).unwrap();
    }
    (seen, scanned)
}

#[test]
fn both_paths_give_equal_rows_and_verdicts_for_mutated_files() {
    fn by_events(text: &str) -> XmlWalker<'_> {
        XmlWalker::new(text).without_scanning()
    }
    let spec = Spec::check(&ranlake_spec::SpecFolder::built_in("3gpp").unwrap()).unwrap();
    let seeds = if std::env::var_os("RANLAKE_THOROUGH").is_some() { 100_000 } else { 1500 };
    let (mut scanned, mut sound, mut faulty) = ([0; 6], 0, 0);
    for seed in 0..seeds {
        let (random, dialect) = (&mut Rng::with_seed(seed), (seed % 6) as u8);
        let indent = pick(random, &["", "\n        ", "\r\n\t", "\n                  "]);
        let mut files: Vec<_> = (0..3).map(|_| file(random, dialect, indent)).collect();
        for _ in 0..random.u8(..5) {
            let victim = &mut files[random.usize(..3)];
            mutate(random, victim);
        }
        let (fast, slow) =
            (read_all(&spec, &files, XmlWalker::new), read_all(&spec, &files, by_events));
        assert_eq!((&fast.0, 0), (&slow.0, slow.1), "seed {seed}: {files:#?}");
        scanned[usize::from(dialect)] += fast.1;
        (sound, faulty) =
            (sound + fast.0.matches("Ok(").count(), faulty + fast.0.matches("Err(").count());
    }
    assert!(scanned.iter().all(|&bytes| bytes > 10_000), "{scanned:?}");
    assert!(sound > 1000 && faulty > 500, "{sound} sound and {faulty} faulty files");
}
