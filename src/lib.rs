mod error;
mod format;
mod job;
mod lake;
mod rules;
mod runtime;
mod spec;
mod unpack;
mod verdict;
pub fn main() -> std::process::ExitCode { std::process::ExitCode::SUCCESS }
