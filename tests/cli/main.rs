//! ranlake as its users meet it: through the command line.
//!
//! The tests that are ignored need a server program, and `.ci/run` runs them.

mod alerts;
mod archives;
mod author;
mod binary;
mod cases;
mod catch_up;
mod damage;
mod delimited;
mod docs;
mod expiry;
mod exports;
mod finding;
mod histories;
mod kpi;
mod measures;
mod named;
mod network;
mod odd_xml;
mod operate;
mod packs;
mod pm;
mod questions;
mod rollups;
mod safety;
mod serve;
mod site_lists;
mod spill;
mod stores;
mod tiny;
mod upgrade;
mod values;
mod wide;
mod world;
