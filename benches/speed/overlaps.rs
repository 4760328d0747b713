//! Hours of XML in which some values come twice, beside one in which none does.

use clap::Args;
use itertools::Itertools;

use crate::archives::{Member, members, pack};
use crate::load::{FRESH, Size};
use crate::named::{loaded, rig};

#[derive(Args)]
#[command(mut_arg("stations", |stations| stations.default_value("500")))]
pub struct Overlaps {
    #[command(flatten)]
    size: Size,
}

impl Overlaps {
    pub fn run(self) {
        let (rig, size) = (rig(), self.size);
        size.generate(&rig, "first", "--from 2026-03-02T09 --dialect numbered");
        size.generate(&rig, "next", "--from 2026-03-02T10 --dialect numbered");
        size.generate(&rig, "other", "--from 2026-03-02T09 --seed 1 --dialect numbered");
        let resent = members(&rig, "other").skip(50).step_by(100);
        pack(&rig, "again", resent.map(|member| renamed(member, "again")), 1);
        pack(&rig, "clean", members(&rig, "first"), 100);
        for (inbox, shared) in [("widest", "LteCell"), ("longest", "LteRelation")] {
            let jobs = members(&rig, "first").flat_map(|member| as_two_jobs(member, shared));
            pack(&rig, inbox, jobs, 200);
        }
        rig.run("cp -a clean resent && cp -a next late && cp -a again resent && cp -a again late");

        let [clean, resent, widest, longest] =
            ["clean", "resent", "widest", "longest"].map(|inbox| {
                rig.run(&format!("{FRESH} && ranlake run --inbox {inbox}"));
                loaded(&rig)
            });
        assert_eq!([widest, longest], [clean; 2], "rows, numbers and sum");
        assert_eq!(resent[..2], clean[..2], "rows and numbers");

        let hours = [
            ("no overlap", "ranlake run --inbox clean"),
            ("1% resent under new names", "ranlake run --inbox resent"),
            ("two jobs share the widest group", "ranlake run --inbox widest"),
            ("two jobs share the group with most rows", "ranlake run --inbox longest"),
        ];
        rig.compare(size.runs, FRESH, &hours);
        let hours = [
            ("the next hour", "ranlake run --inbox next"),
            ("the same, and 1% of the last resent", "ranlake run --inbox late"),
        ];
        rig.compare(size.runs, "rm -rf lake && ranlake run --inbox clean", &hours);
    }
}

fn renamed((name, bytes): Member, mark: &str) -> Member {
    (name.with_extension(format!("{mark}.xml")), bytes)
}

/// Each job has every other group, and both have `shared`.
fn as_two_jobs((name, bytes): Member, shared: &str) -> [Member; 2] {
    const END: &str = "</measInfo>";
    let text = String::from_utf8(bytes).unwrap();
    let (head, rest) = text.split_at(text.find("<measInfo ").unwrap());
    let (groups, tail) = rest.split_at(rest.rfind(END).unwrap() + END.len());
    let shared = format!("measInfoId=\"{shared}\"");
    [0, 1].map(|job| {
        let all = groups.split_inclusive(END).enumerate();
        let own = all.filter(|(place, group)| place % 2 == job || group.contains(&shared));
        let text = [head, &own.map(|(_, group)| group).join(""), tail].concat();
        renamed((name.clone(), text.into()), &format!("job{job}"))
    })
}
