//! The `gpupool` command.

fn main() {
    gpupool::cli::main(std::env::args_os());
}
