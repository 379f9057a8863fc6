//! Small file systems that can be filled up or made read-only, in a mount namespace of the drills' own.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::command::Home;

/// Holds the mount namespace that the drills have left.
const OUTER: &str = "GPUPOOL_DRILLS_OUTER_MOUNTS";

const BLOCK: usize = 1 << 16;

fn run(command: &mut Command) -> Result<(), String> {
    let name = command.get_program().display().to_string();
    let ran = command.output().map_err(|why| format!("{name}: {why}"))?;
    let said = String::from_utf8_lossy(&ran.stderr);
    ran.status.success().ok_or_else(|| said.lines().next().unwrap_or(&name).into())
}

/// Starts this program again where nobody else sees its mounts, or says why it can have no disks.
pub fn enter_namespace() -> Result<(), String> {
    let here = std::fs::read_link("/proc/self/ns/mnt").map_err(|why| why.to_string());
    let entered = here.and_then(|here| {
        if std::env::var_os(OUTER).is_some_and(|outer| outer != here) {
            let home = Home::new();
            let disk = Disk::mount(home.path("disk"), BLOCK)?;
            return disk.fill(0).and_then(|()| disk.protect());
        }
        let is_root = rustix::process::geteuid().is_root();
        let flags = if is_root { &["--mount"][..] } else { &["--mount", "--map-root-user"] };
        run(Command::new("unshare").args(flags).arg("true"))?;
        let mut again = Command::new("unshare");
        again.args(flags).arg(std::env::current_exe().unwrap()).args(std::env::args_os().skip(1));
        Err(again.env(OUTER, here).exec().to_string())
    });
    entered.map_err(|why| format!("no disk of its own: {why}"))
}

/// It is unmounted when dropped.
pub struct Disk {
    folder: PathBuf,
    bytes: usize,
}

impl Disk {
    pub fn mount(folder: PathBuf, bytes: usize) -> Result<Self, String> {
        std::fs::create_dir_all(&folder).unwrap();
        let size = format!("size={bytes}");
        run(Command::new("mount").args(["-t", "tmpfs", "-o", &size, "drill"]).arg(&folder))?;
        Ok(Self { folder, bytes })
    }

    fn ballast(&self) -> PathBuf {
        self.folder.join("ballast")
    }

    /// Leaves about so much `room`.
    pub fn fill(&self, room: u64) -> Result<(), String> {
        let mut file = File::create(self.ballast()).unwrap();
        match (0..self.bytes / BLOCK + 2).try_for_each(|_| file.write_all(&[0; BLOCK])) {
            Err(why) if why.kind() == ErrorKind::StorageFull => {}
            other => return Err(format!("a tmpfs does not fill up: {other:?}")),
        }
        let kept = file.metadata().unwrap().len().saturating_sub(room);
        file.set_len(kept).map_err(|why| why.to_string())
    }

    pub fn protect(&self) -> Result<(), String> {
        remount(&self.folder, "ro")
    }

    /// Makes it roomy and writable again.
    pub fn mend(&self) {
        remount(&self.folder, "rw").unwrap();
        let _ = std::fs::remove_file(self.ballast());
    }
}

fn remount(folder: &Path, mode: &str) -> Result<(), String> {
    run(Command::new("mount").args(["-o", &format!("remount,bind,{mode}")]).arg(folder))
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = run(Command::new("umount").arg("--lazy").arg(&self.folder));
    }
}
