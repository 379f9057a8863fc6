//! `cargo xtask ptx` rebuilds stale PTX; `cargo xtask ptxas [PATH]` assembles it for every card.

mod module;

use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use module::Module;

/// From the Tesla P40 to the RTX 50 series.
const ARCHITECTURES: [u32; 6] = [61, 86, 89, 90, 100, 120];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["ptx"] => rebuild_stale(),
        ["ptxas"] => assemble("ptxas"),
        ["ptxas", program] => assemble(program),
        _ => bail!("usage: cargo xtask ptx | cargo xtask ptxas [PATH-TO-PTXAS]"),
    }
}

fn rebuild_stale() -> Result<()> {
    for module in Module::all()? {
        if module.is_stale()? {
            module.build()?;
            println!("rebuilt {}", module.ptx().display());
        }
    }
    Ok(())
}

fn assemble(ptxas: &str) -> Result<()> {
    let cubin = tempfile::NamedTempFile::new()?;
    for module in Module::all()? {
        for architecture in ARCHITECTURES {
            let status = Command::new(ptxas)
                .arg(format!("--gpu-name=sm_{architecture}"))
                .arg("--output-file")
                .args([cubin.path(), &module.ptx()])
                .status()
                .with_context(|| format!("cannot run {ptxas}"))?;
            ensure!(status.success(), "{} fails for sm_{architecture}", module.ptx().display());
            println!("{} assembles for sm_{architecture}", module.name);
        }
    }
    Ok(())
}
