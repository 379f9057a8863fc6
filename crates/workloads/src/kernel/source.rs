//! A kernel's source with all its local includes, so that nothing else on disk can change it.

use std::path::{Path, PathBuf};

use gpupool_runtime::{Error, Result};
use serde::Serialize;

use super::{Build, Entry, MAX_CODE_BYTES};
use crate::text;
use crate::whole_file::read_up_to;

const MAX_FILES: usize = 1000;

/// The C headers that `standard.cuh` stands in for, and those that `stdint.cuh` does.
const STANDARD: &str = "assert.h cassert cfloat climits cmath cstddef cstdio cstdlib cuda_runtime.h \
                        float.h limits.h math.h stddef.h stdio.h stdlib.h";
const STDINT: &str = "cinttypes cstdint cuda.h inttypes.h stdint.h";

/// The header that the compiler reads first.
pub(super) const PRELUDE: &str = "gpupool/prelude.cuh";

/// A name that the compiler knows a file by, and its text.
pub(super) type File = (String, String);

#[derive(Serialize)]
pub(super) struct Source {
    /// Only for messages, so that a renamed file is still the same job.
    #[serde(skip)]
    name: String,
    text: String,
    includes: Vec<File>,
    defines: Vec<String>,
}

/// All that the compiler is given.
#[derive(Serialize)]
pub(super) struct Unit {
    pub main: File,
    pub headers: Vec<File>,
}

/// What follows `#include`.
fn operand(line: &str) -> Option<&str> {
    Some(line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?.trim_start())
}

/// The name in an `#include` line, and whether it is in quotes.
fn included(line: &str) -> Option<(&str, bool)> {
    let rest = operand(line)?;
    match rest.strip_prefix('"') {
        Some(rest) => Some((rest.split_once('"')?.0, true)),
        None => Some((rest.strip_prefix('<')?.split_once('>')?.0, false)),
    }
}

struct Gatherer<'a> {
    include_dirs: &'a [PathBuf],
    /// Each include that has been seen: where it is, and its name for the compiler.
    seen: Vec<(PathBuf, String)>,
}

impl Gatherer<'_> {
    /// The text of the file at `path`, with each local include renamed to what it is gathered as.
    /// One that is not found is left to the compiler, since it may be under an `#if`.
    fn rewrite(&mut self, path: &Path, bytes: &[u8]) -> Result<String> {
        let text = text::decode(bytes);
        if text.contains('\0') {
            return Err(Error::input("this is not CUDA source, PTX or a cubin").in_file(path));
        }
        let mut rewritten = String::new();
        for line in text.lines() {
            let found = included(line).and_then(|(name, quoted)| {
                let beside = path.parent().filter(|_| quoted || name.starts_with('/'));
                let mut folders =
                    beside.into_iter().chain(self.include_dirs.iter().map(PathBuf::as_path));
                Some((
                    name,
                    folders.find_map(|folder| {
                        folder.join(name).canonicalize().ok().filter(|path| path.is_file())
                    })?,
                ))
            });
            match found {
                Some((name, path)) => {
                    let (before, after) =
                        line.split_at(line.find(['"', '<']).unwrap_or_default() + 1);
                    rewritten +=
                        &format!("{before}{}{}", self.name_for(name, path), &after[name.len()..]);
                }
                // The compiler would read a file that is in no fingerprint.
                None if operand(line).is_some() && included(line).is_none() => {
                    rewritten += "#error the name of an include must be written out, on this line";
                }
                None => rewritten += line,
            }
            rewritten.push('\n');
        }
        Ok(rewritten)
    }

    fn name_for(&mut self, written: &str, path: PathBuf) -> String {
        if let Some((_, name)) = self.seen.iter().find(|(seen, _)| *seen == path) {
            return name.clone();
        }
        // Files in different folders may be included by one name.
        let taken = self.seen.iter().any(|(_, name)| name == written);
        let name = if taken { format!("{written}.{}", self.seen.len()) } else { written.into() };
        self.seen.push((path, name.clone()));
        name
    }
}

impl Source {
    pub fn gather(path: &Path, bytes: &[u8], build: &Build) -> Result<Self> {
        if let Some(bad) = build.defines.iter().find(|define| {
            define.contains(['\0', '\n'])
                || !define.starts_with(|c: char| c.is_alphabetic() || c == '_')
        }) {
            return Err(Error::input(format!(
                "{} is not a definition: use NAME or NAME=VALUE",
                text::show(bad)
            )));
        }
        let mut gatherer = Gatherer { include_dirs: &build.include_dirs, seen: Vec::new() };
        let (text, mut includes) = (gatherer.rewrite(path, bytes)?, Vec::new());
        while let Some((path, name)) = gatherer.seen.get(includes.len()).cloned() {
            if includes.len() == MAX_FILES {
                return Err(Error::input(format!("there are over {MAX_FILES} local includes"))
                    .in_file(path));
            }
            includes.push((name, gatherer.rewrite(&path, &read_up_to(&path, MAX_CODE_BYTES)?)?));
        }
        Ok(Self {
            name: path.display().to_string(),
            text,
            includes,
            defines: build.defines.clone(),
        })
    }

    /// Whether the source may have an `entry` of its own. Only the compiler can tell for sure.
    pub fn mentions(&self, entry: Entry) -> bool {
        let theirs = self.includes.iter().filter(|(name, _)| !name.ends_with("gpupool.cuh"));
        theirs.map(|(_, text)| text).chain([&self.text]).any(|text| text.contains(entry.name()))
    }

    /// The source, followed by the code that makes an entry of it if `harness` names one.
    pub fn unit(&self, harness: Option<Entry>) -> Unit {
        let text = harness.map_or(self.text.clone(), |entry| {
            let (needs, code) = match entry {
                Entry::Search => ("score(key, data)", include_str!("search.cu")),
                Entry::Map => ("map(row, out, index, data)", include_str!("map.cu")),
            };
            format!("{}\n#line 1 \"gpupool, which calls your {needs}\"\n{code}", self.text)
        });
        let mut prelude = "#include <gpupool.cuh>\n#include <gpupool/harness.cuh>\n".to_string();
        for define in &self.defines {
            let (name, value) = define.split_once('=').unwrap_or((define, "1"));
            prelude += &format!("#define {name} {value}\n\n");
        }
        let mut headers = self.includes.clone();
        // A copy of ours beside the source would define everything a second time.
        headers
            .iter_mut()
            .filter(|(name, _)| name.ends_with("gpupool.cuh"))
            .for_each(|(_, text)| text.clear());
        headers.retain(|(name, _)| name != "gpupool.cuh");
        let ours = [
            (PRELUDE, &*prelude),
            ("gpupool.cuh", include_str!("gpupool.cuh")),
            ("gpupool/harness.cuh", include_str!("harness.cuh")),
            ("gpupool/standard.cuh", include_str!("standard.cuh")),
            ("gpupool/stdint.cuh", include_str!("stdint.cuh")),
        ];
        let standard = STANDARD.split(' ').map(|name| (name, "#include <gpupool/standard.cuh>\n"));
        let stdint = STDINT.split(' ').map(|name| (name, "#include <gpupool/stdint.cuh>\n"));
        let free = |(name, _): &(&str, &str)| self.includes.iter().all(|(own, _)| own != name);
        let added = ours.into_iter().chain(standard.chain(stdint).filter(free));
        headers.extend(added.map(|(name, text)| (name.into(), text.into())));
        Unit { main: (self.name.clone(), text), headers }
    }
}
