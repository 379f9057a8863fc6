//! gpupool as its users call it. Tests that need a GPU are ignored unless asked for.

mod batch;
mod circuit;
mod circuit_command;
mod circuit_files;
mod closures;
mod color;
mod color_files;
mod command;
mod contents;
mod copies;
mod drivers;
mod encode;
mod field;
mod field_cases;
mod field_command;
mod limits;
mod profiles;
mod resuming;
mod saved_state;
mod search;
mod search_command;
mod search_files;
mod sort;
mod stdout;
