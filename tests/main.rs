//! End-to-end tests: the real command line, launchers, BOINC client and Wine.
#![cfg(target_os = "linux")]

#[macro_use]
mod support;

mod adoption;
mod builder;
mod command_line;
mod full_size;
mod host;
mod opencl;
mod project;
mod python_checks;
mod real_client;
mod real_packages;
mod real_server;
mod split;
