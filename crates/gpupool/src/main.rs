//! The `gpupool` command.

fn main() {
    let program = std::env::current_exe().ok().map(Into::into);
    gpupool::cli::main(std::env::args_os(), program.as_slice());
}
