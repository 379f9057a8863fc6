//! Signal names. Each line has a signal's number, its wire or -1, its component and its name.

use std::collections::HashMap;
use std::path::Path;

use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::{Error, Result};

use crate::text::{self, Line};

/// The first name of each wire, for a circuit of so many `wires`.
pub fn read(path: &Path, wires: u32) -> Result<HashMap<u32, String>> {
    let file = Buffer::of_file(path)?;
    let (decoded, mut names) = (text::decode(file.host_bytes()), HashMap::new());
    for Line { number, text, cells } in text::lines(&decoded).filter(|line| !line.cells.is_empty())
    {
        let refuse = |why| Err(Error::input(why).at_line(number as u64).in_file(path));
        let parsed = match cells[..] {
            [_, wire, _, name] => wire.parse::<i64>().ok().map(|wire| (wire, name)),
            _ => None,
        };
        match parsed {
            Some((-1, _)) => {}
            Some((wire, name)) if (0..wires.into()).contains(&wire) => {
                names.entry(wire as u32).or_insert_with(|| name.into());
            }
            Some((wire, _)) => {
                return refuse(format!(
                    "it names wire {wire}, and the circuit has {wires}: is it for another circuit?"
                ));
            }
            None => {
                return refuse(format!("{} is not `signal,wire,component,name`", text::show(text)));
            }
        }
    }
    if names.is_empty() && wires > 1 {
        return Err(Error::input("it names no wires").in_file(path));
    }
    Ok(names)
}
