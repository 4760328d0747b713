//! A scratch folder, and shell commands that are timed in it.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use bytesize::ByteSize;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};

/// Commands find the `ranlake` under test on their path, and default to the folders `spec`, `inbox` and `lake`.
pub struct Rig(tempfile::TempDir);

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    /// Resident, of the command and its children.
    pub memory: u64,
}

/// Is killed when it is dropped.
pub struct Background(Child);

impl Rig {
    /// With the reference spec.
    pub fn new() -> Self {
        let rig = Self(tempfile::tempdir().unwrap());
        rig.run("ranlake spec export reference spec && mkdir inbox");
        rig
    }

    pub fn without_analysis() -> Self {
        let rig = Self::new();
        rig.run("rm spec/kpis.csv spec/alerts.csv spec/sleeping.csv");
        rig
    }

    /// Keeps the items whose names `wanted` accepts.
    pub fn keep_items(&self, wanted: impl Fn(&str) -> bool) {
        for table in ["spec/items.csv", "spec/fields.csv", "spec/checks.csv"] {
            let text = self.read(table);
            let lines = text
                .lines()
                .enumerate()
                .filter(|(number, line)| *number == 0 || wanted(line.split(',').next().unwrap()));
            std::fs::write(
                self.path(table),
                lines.map(|(_, line)| format!("{line}\n")).collect::<String>(),
            )
            .unwrap();
        }
    }

    pub fn keep_lake_in(&self, folder: Option<PathBuf>) {
        if let Some(folder) = folder {
            std::fs::create_dir_all(&folder).unwrap();
            std::os::unix::fs::symlink(folder.canonicalize().unwrap(), self.path("lake")).unwrap();
        }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn write(&self, path: &str, text: &str) {
        std::fs::write(self.path(path), text).unwrap();
    }

    fn command(&self, script: &str) -> Command {
        let folder = Path::new(env!("CARGO_BIN_EXE_ranlake")).parent().unwrap();
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .current_dir(self.0.path())
            .env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        command.envs([
            ("RANLAKE_SPEC", "spec"),
            ("RANLAKE_INBOX", "inbox"),
            ("RANLAKE_LAKE", "lake"),
        ]);
        command
    }

    /// Returns what it printed.
    pub fn run(&self, script: &str) -> String {
        let output = self.command(script).output().unwrap();
        assert!(
            output.status.success(),
            "{script}: {}\n{}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn start(&self, script: &str) -> Background {
        Background(self.command(&format!("exec {script}")).stdout(Stdio::null()).spawn().unwrap())
    }

    pub fn time(&self, script: &str) -> Cost {
        self.run("sync");
        let start = Instant::now();
        let mut child = self.command(script).stdout(Stdio::null()).spawn().unwrap();
        let (process, mut memory) = (child.id(), 0);
        let waiter = std::thread::spawn(move || (child.wait().unwrap(), start.elapsed()));
        while !waiter.is_finished() {
            memory = memory.max(peak_memory(process));
            std::thread::sleep(Duration::from_millis(25));
        }
        let (status, elapsed) = waiter.join().unwrap();
        assert!(status.success(), "{script}: {status}");
        Cost { seconds: elapsed.as_secs_f64(), memory }
    }

    /// The median of `runs`, each after `prepare`.
    pub fn median(&self, runs: usize, prepare: &str, script: &str) -> Cost {
        median((0..runs).map(|_| (self.run(prepare), self.time(script)).1).collect())
    }

    /// Prints each named script's median against the first's, which it returns. The scripts take
    /// turns, so that a machine whose speed drifts treats them alike.
    pub fn compare(&self, runs: usize, prepare: &str, scripts: &[(&str, impl AsRef<str>)]) -> Cost {
        let mut all = vec![(Vec::new(), 0); scripts.len()];
        for _ in 0..runs {
            for ((_, script), (costs, lake)) in scripts.iter().zip(&mut all) {
                self.run(prepare);
                costs.push(self.time(script.as_ref()));
                *lake = self.size("lake");
            }
        }
        let base = median(all[0].0.clone());
        for ((name, _), (costs, lake)) in scripts.iter().zip(all) {
            median(costs).print(name, base, &format!("lake {}", ByteSize(lake)));
        }
        base
    }

    pub fn files(&self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let entries = walkdir::WalkDir::new(self.path(folder)).follow_links(true).into_iter();
        entries.flatten().filter(|entry| entry.file_type().is_file()).map(|file| file.into_path())
    }

    pub fn size(&self, folder: &str) -> u64 {
        self.files(folder).map(|file| file.metadata().unwrap().len()).sum()
    }

    /// Of every Parquet file in `folder`.
    pub fn row_groups(&self, folder: &str) -> impl Iterator<Item = RecordBatch> + use<> {
        let files = self.files(folder).filter(|file| file.extension() == Some("parquet".as_ref()));
        files.flat_map(|file| {
            let bytes = bytes::Bytes::from(std::fs::read(file).unwrap());
            let metadata = ArrowReaderMetadata::load(&bytes, Default::default()).unwrap();
            (0..metadata.metadata().num_row_groups()).flat_map(move |group| {
                let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(
                    bytes.clone(),
                    metadata.clone(),
                );
                let reader = reader.with_row_groups(vec![group]).with_batch_size(usize::MAX);
                reader.build().unwrap().map(Result::unwrap)
            })
        })
    }
}

fn median(mut costs: Vec<Cost>) -> Cost {
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    costs[costs.len() / 2]
}

fn peak_memory(process: u32) -> u64 {
    let read = |file: String| {
        std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default()
    };
    let own = read("status".into()).lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    });
    let children = read(format!("task/{process}/children"));
    1024 * own.unwrap_or(0)
        + children.split_whitespace().flat_map(str::parse).map(peak_memory).sum::<u64>()
}

impl Cost {
    pub fn print(self, name: &str, base: Self, more: &str) {
        println!(
            "{name:<46} {:>8.3} s {:>7.2} x {:>10}  {more}",
            self.seconds,
            self.seconds / base.seconds,
            ByteSize(self.memory).to_string()
        );
    }
}

impl std::iter::Sum for Cost {
    /// Of commands that ran one after the other.
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self { seconds: 0.0, memory: 0 }, |a, b| Self {
            seconds: a.seconds + b.seconds,
            memory: a.memory.max(b.memory),
        })
    }
}

impl Background {
    pub fn stat(&self) -> String {
        std::fs::read_to_string(format!("/proc/{}/stat", self.0.id())).unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
