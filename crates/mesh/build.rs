//! Generates the gRPC code, with no system `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["mesh.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure().build_transport(false).bytes(".").compile_fds(files)?)
}
