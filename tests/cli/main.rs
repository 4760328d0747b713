//! ranlake as its users meet it: through the command line.
//!
//! The tests that are ignored need a server program, and `.ci/run` runs them.

mod alerts;
mod archives;
mod author;
mod binary;
mod docs;
mod kpi;
mod named;
mod odd_xml;
mod operate;
mod serve;
mod stores;
mod tiny;
mod wide;
mod world;
