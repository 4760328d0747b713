//! A folder with a spec, an inbox and a lake, and commands that run in it.

use std::cell::Cell;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::tiny::{self, Report};

pub const RANLAKE: &str = env!("CARGO_BIN_EXE_ranlake");

pub struct World {
    folder: tempfile::TempDir,
    deliveries: Cell<u64>,
    pub env: Vec<(&'static str, String)>,
}

pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new(spec: &[(&str, &str)]) -> Self {
        let env = [("RANLAKE_SPEC", "spec"), ("RANLAKE_INBOX", "inbox"), ("RANLAKE_LAKE", "lake")]
            .map(|(name, value)| (name, value.into()));
        let world = Self {
            folder: tempfile::tempdir().unwrap(),
            deliveries: Cell::new(0),
            env: env.into(),
        };
        std::fs::create_dir(world.path("inbox")).unwrap();
        spec.iter().for_each(|(name, text)| world.write(&format!("spec/{name}"), text));
        world
    }

    pub fn tiny() -> Self {
        let world = Self::new(&[]);
        world.copy(Path::new(tiny::SPEC), "spec");
        world
    }

    /// For 3GPP files.
    pub fn pm() -> Self {
        Self::new(&[("spec.toml", crate::pm::SPEC)])
    }

    /// Loads one loose 3GPP file, and returns the run's summary.
    #[track_caller]
    pub fn load_xml(&self, name: &str, samples: &[crate::pm::Sample]) -> serde_json::Value {
        self.write(&format!("inbox/{name}"), crate::pm::xml(samples));
        serde_json::from_str(&self.ok("run --json").stdout).unwrap()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn copy(&self, from: &Path, to: &str) {
        for file in walkdir::WalkDir::new(from)
            .into_iter()
            .map(Result::unwrap)
            .filter(|entry| entry.file_type().is_file())
        {
            self.write(
                &format!("{to}/{}", file.path().strip_prefix(from).unwrap().display()),
                std::fs::read(file.path()).unwrap(),
            );
        }
    }

    /// Each file is newer than the last.
    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        self.deliveries.set(self.deliveries.get() + 1);
        tiny::land(&self.path(path), bytes.as_ref(), self.deliveries.get());
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{path} has no {old}");
        self.write(path, text.replacen(old, new, 1));
    }

    pub fn append(&self, path: &str, more: &str) {
        self.write(path, self.read(path) + more);
    }

    pub fn deliver(&self, name: &str, reports: &[Report]) {
        self.write(&format!("inbox/{name}.tar.gz"), tiny::archive(reports));
    }

    pub fn load(&self, name: &str, reports: &[Report]) {
        self.deliver(name, reports);
        assert_eq!(self.ok("run").stderr, "");
    }

    /// The rows of `kpi` as CSV, without the columns that may follow `coverage`.
    #[track_caller]
    pub fn kpi(&self, options: &str) -> Vec<String> {
        let text = self.ok(format!("kpi --format csv {options}").trim_end()).stdout;
        let (header, rows) = text.split_once('\n').unwrap();
        let further = header.rsplit(',').position(|name| name == "coverage").unwrap();
        rows.lines().map(|row| row.rsplitn(further + 1, ',').last().unwrap().into()).collect()
    }

    /// It sees none of the settings of whoever runs the tests.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .envs(self.env.iter().cloned());
        command
    }

    #[track_caller]
    pub fn call(&self, code: i32, arguments: &[&str]) -> Output {
        let output = self.command(RANLAKE).args(arguments).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(output.status.code(), Some(code), "ranlake {arguments:?}\n{stdout}{stderr}");
        Output { stdout, stderr }
    }

    #[track_caller]
    pub fn exits(&self, code: i32, line: &str) -> Output {
        self.call(code, &line.split(' ').collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Output {
        self.exits(0, line)
    }

    /// The rows, as lines of CSV.
    #[track_caller]
    pub fn sql(&self, query: &str) -> Vec<String> {
        self.call(0, &["sql", "--format", "csv", query])
            .stdout
            .lines()
            .skip(1)
            .map(String::from)
            .collect()
    }

    pub fn start(&self, line: &str) -> Process {
        Process(self.command(RANLAKE).args(line.split(' ')).stdout(Stdio::null()).spawn().unwrap())
    }

    /// Starts a server whose `line` names `port`, and waits for it to listen on loopback.
    pub fn server(&self, line: &str, port: u16) -> Process {
        let words: Vec<_> = line.split(' ').collect();
        let spawned = self
            .command(words[0])
            .args(&words[1..])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let server =
            Process(spawned.unwrap_or_else(|error| panic!("cannot start {}: {error}", words[0])));
        eventually("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }
}

/// Is killed when it is dropped.
pub struct Process(pub Child);

impl Process {
    /// Sends SIGTERM, and returns the exit code.
    pub fn stop(mut self) -> Option<i32> {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill {}", self.0.id())])
                .status()
                .unwrap()
                .success()
        );
        self.0.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Returns the status and the body.
pub fn http(method: &str, port: u16, path: &str, headers: &[(&str, &str)]) -> (u16, String) {
    let request = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .request(method.parse().unwrap(), format!("http://127.0.0.1:{port}{path}"));
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    })
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
