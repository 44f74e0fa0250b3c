//! Every test that needs no cluster, in one binary so that it is linked once.
//! The ignored ones need root or other programs; `.ci/run` runs them.

mod acting;
mod browser;
mod cases;
mod certificates;
mod chats;
mod cluster_faults;
mod cluster_setups;
mod commands;
mod contract;
mod daemon;
mod demo;
mod endings;
mod exports;
mod faults;
mod fleet;
mod formats;
mod incidents;
mod launches;
mod layouts;
mod masking;
mod other_users;
mod privileged;
mod properties;
mod rig;
mod rotation;
mod schedules;
mod shared_logs;
mod simulation;
mod soak;
mod status;
mod storage;
mod stored;
mod structure;
#[path = "../support/mod.rs"]
mod support;
mod tables;
mod tail_model;
mod upgrade;
mod web;
mod zones;
