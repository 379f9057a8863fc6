//! Workers and clients as real processes. Tests that need root or a GPU are ignored unless asked for.
#![cfg(target_os = "linux")]

mod circuit;
mod color;
#[allow(dead_code)]
#[path = "../gpupool/command.rs"]
mod command;
mod daemon;
mod field;
#[path = "../gpupool/field_cases.rs"]
mod field_cases;
mod gpu;
mod hosts;
mod process;
mod rows;
mod sandbox;
mod strangers;
