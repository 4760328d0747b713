//! Wherever one writer stands still while another runs, the lake ends as if they had taken turns.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use itertools::Itertools;
use object_store::memory::InMemory;
use ranlake_base::Result;
use ranlake_formula::CompiledSpec;
use ranlake_job::Executor;
use ranlake_lake::{Draft, Merge};
use ranlake_ledger::State;

use super::pm::{Sample, sample};
use super::store::{Faulty, Mishap};
use super::{
    JobCommand, LakeContents, contents, execute, is_thorough, named_spec, overtaken, pm, tiny,
};

/// The first day expires, and the second is merged.
const LAKE: &str = "keep = \"10d\"\nkeep_raw = \"400d\"";
const COMMANDS: [JobCommand; 3] = [JobCommand::Run, JobCommand::Reprocess, JobCommand::Maintain];

/// A lake, and for each of two writers an inbox with something new.
struct RaceStart {
    lake: Arc<InMemory>,
    inboxes: [PathBuf; 2],
    _folder: tempfile::TempDir,
}

impl RaceStart {
    fn new() -> Self {
        let (folder, lake) = (tempfile::tempdir().unwrap(), Arc::default());
        let inboxes = ["first", "second"].map(|name| folder.path().join(name));
        let kept = |station, values| Sample { quarter: 100, ..sample(station, "cell", values) };
        let land = |inbox: &PathBuf, path: &str, samples: &[Sample], order| {
            tiny::land(&inbox.join(path), &pm::xml(samples), order);
        };
        let loaded = [
            ("old.xml", vec![sample("A", "cell", "att=1")]),
            ("job1.xml", vec![kept("A", "att=2 succ=2"), kept("B", "att=3")]),
            ("job2.xml", vec![kept("A", "att=4 lost=4")]),
        ];
        for ((name, samples), order) in loaded.into_iter().zip(1..) {
            inboxes.iter().for_each(|inbox| land(inbox, name, &samples, order));
            let storage = Faulty::over(&lake, None).storage();
            execute(JobCommand::Run, &named_spec(LAKE), &inboxes[0], &storage).unwrap();
        }
        // One brings a hidden value back. The other hides some, and adds a column.
        land(&inboxes[0], "again/job2.xml", &[kept("A", "lost=5")], 4);
        land(&inboxes[1], "job3.xml", &[kept("A", "lost=6 succ=6 new=6"), kept("C", "new=7")], 5);
        land(&inboxes[1], "late.xml", &[sample("B", "cell", "att=8")], 6);
        Self { lake, inboxes, _folder: folder }
    }

    /// What the two leave in each order, and the storage calls that the first makes when it is first.
    fn in_turns(&self, commands: [JobCommand; 2]) -> ([LakeContents; 2], usize) {
        let mut calls = Vec::new();
        let outcomes = [[0, 1], [1, 0]].map(|order| {
            let lake = Arc::new(self.lake.fork());
            for writer in order {
                let counting = Faulty::over(&lake, Some((Mishap::Refusal, usize::MAX)));
                let inbox = &self.inboxes[writer];
                execute(commands[writer], &named_spec(LAKE), inbox, &counting.storage()).unwrap();
                calls.push(counting.calls.load(SeqCst));
            }
            contents(&Faulty::over(&lake, None).storage())
        });
        (outcomes, calls[0])
    }

    fn race(&self, [first, second]: [JobCommand; 2], call: usize) -> LakeContents {
        let (lake, spec) = (Arc::new(self.lake.fork()), named_spec(LAKE));
        let [slow, fast] = &self.inboxes;
        for ended in overtaken(&lake, call, (first, &spec, slow), (second, &spec, fast)) {
            ended.unwrap_or_else(|error| panic!("{first:?} at call {call}, {second:?}: {error}"));
        }
        contents(&Faulty::over(&lake, None).storage())
    }
}

/// A table that is as neither order leaves it.
fn odd_table<'a>(found: &LakeContents, in_turns: &'a [LakeContents; 2]) -> Option<&'a String> {
    let is_odd =
        |table: &&String| in_turns.iter().all(|turns| turns.get(*table) != found.get(*table));
    in_turns.iter().flat_map(LakeContents::keys).find(is_odd)
}

#[test]
fn any_two_writers_at_any_call() {
    let (start, mut random) = (RaceStart::new(), fastrand::Rng::with_seed(1));
    for (first, second) in COMMANDS.into_iter().cartesian_product(COMMANDS) {
        let (in_turns, calls) = start.in_turns([first, second]);
        for call in random.choose_multiple(0..calls, if is_thorough() { calls } else { 2 }) {
            let found = start.race([first, second], call);
            if let Some(table) = odd_table(&found, &in_turns) {
                let case = format!("{first:?}, overtaken by {second:?} at call {call} of {calls}");
                assert_eq!(found.get(table), in_turns[0].get(table), "{case}: {table}");
            }
        }
        eprintln!("{first:?} makes {calls} calls at which {second:?} can overtake it");
    }
}

/// Merges files with the columns that their tables had in this state, and so drops any newer column.
pub struct StaleSchemas(pub State);

impl Executor for StaleSchemas {
    fn merge(&self, _: &CompiledSpec, draft: &mut Draft, merges: &[Merge]) -> Result<usize> {
        let stale = |merge: &Merge| {
            let table = self.0.tables.get(&merge.table);
            let schema = table.map_or(merge.schema.clone(), |table| table.schema.clone().into());
            Merge { schema, ..merge.clone() }
        };
        draft.merge(&merges.iter().map(stale).collect_vec())
    }
}

#[test]
fn a_merge_with_a_stale_schema_is_caught() {
    let start = RaceStart::new();
    let (in_turns, calls) = start.in_turns([JobCommand::Maintain, JobCommand::Run]);
    let mut calls = (0..calls).collect_vec();
    fastrand::Rng::with_seed(1).shuffle(&mut calls);
    let odd_at = |slow, call| odd_table(&start.race([slow, JobCommand::Run], call), &in_turns);

    let shows_it = |&call: &usize| odd_at(JobCommand::MaintainWithStaleSchemas, call).is_some();
    let call = calls.into_iter().find(shows_it).expect("a race that shows it");
    assert_eq!(odd_at(JobCommand::Maintain, call), None);
}
