//! Runs an expression into a file, which appears only when whole.

use std::path::Path;

use gpupool_kernels::field::ELEMENT_BYTES;
use gpupool_kernels::modular::U256;
use gpupool_runtime::buffer::{Output, Place};
use gpupool_runtime::checkpoint::Checkpoint;
use gpupool_runtime::rows::{RowFile, Target};
use gpupool_runtime::{Error, Identity, Options, Receipt, Result, Run, wire};

use super::{ByteOrder, Format, text};
use crate::field::circom::wtns;
use crate::field::evaluate::Compiled;
use crate::field::lower::Goal;
use crate::field::plan::Errand;
use crate::field::{FieldArray, Values, WORKLOAD};
use crate::{Element, npy};

/// A job that one thread would finish sooner gets no default checkpoint, which saves hashing its inputs.
const SHORT_SECONDS: f64 = 1.0;

/// The values that are spelled out between two writes.
const TEXT_BLOCK: usize = 1 << 18;

/// A file to write, and how.
pub(super) struct Destination<'a> {
    pub path: &'a Path,
    pub byte_order: Option<ByteOrder>,
    /// Files that it must not replace.
    pub in_use: &'a [&'a Path],
    /// What `gpupool checkpoints` calls the job.
    pub title: &'a str,
}

impl FieldArray {
    /// Writes the plain values to a `.wtns`, `.npy`, `.json`, text or raw file, as its extension says.
    pub fn save(
        &self,
        path: impl AsRef<Path>,
        byte_order: Option<ByteOrder>,
        options: &Options,
    ) -> Result<()> {
        let options = Options { checkpoint: Checkpoint::Off, time_limit: None, ..options.clone() };
        let array = match self.compile(Goal::Plain)?.parts() {
            Some(_) => {
                self.field.view(Values::new(self.gather(Goal::Plain, Place::Host, &options)?))
            }
            None => self.clone(),
        };
        let destination = Destination { path: path.as_ref(), byte_order, in_use: &[], title: "" };
        let (run, _) = destination.write(&array, &options)?;
        if run.complete { Ok(()) } else { Err(Error::interrupted()) }
    }
}

/// Names an expression of views for its checkpoint. `output` covers what else tells jobs apart.
pub(super) fn identity(
    compiled: &Compiled,
    title: &str,
    output: &[u8],
    options: &Options,
) -> Result<Option<Identity>> {
    let (job, columns) = (&compiled.job, compiled.columns());
    let is_short = columns.rows.end as f64 * job.cpu_seconds() < SHORT_SECONDS;
    if options.checkpoint == Checkpoint::Off || options.checkpoint == Checkpoint::Auto && is_short {
        return Ok(None);
    }
    let digests = columns.buffers.into_iter().map(|input| Ok(input.reused()?.digest().copied()));
    let digests = digests.collect::<Result<Vec<_>>>()?;
    let content = (WORKLOAD.name, WORKLOAD.version, job.prime, &job.program, digests, output);
    Ok(Some(Identity::new(title, &content)))
}

impl Destination<'_> {
    /// Runs an expression of views, or resumes it.
    pub fn write(&self, array: &FieldArray, options: &Options) -> Result<(Run, Receipt)> {
        let (compiled, pool) = (array.compile(Goal::Plain)?, &array.field.0.pool);
        let here = |error: Error| error.in_file(self.path);
        let named = Format::named(self.path, self.byte_order).map_err(here)?;
        let format = named.or(self.byte_order.map(Format::Raw)).unwrap_or(Format::Text);
        let is_text = matches!(format, Format::Json | Format::Text);
        if is_text && matches!(options.checkpoint, Checkpoint::File(_)) {
            return Err(here(Error::input(
                "only a .npy, .wtns or raw output can have a checkpoint",
            )));
        }
        let header = match format {
            Format::Wtns => wtns::header(array.field.prime(), array.len()).map_err(here)?,
            Format::Npy => npy::header(Element::U64, [array.len(), 4]),
            _ => Vec::new(),
        };
        let bytes = array.len() * ELEMENT_BYTES as u64;
        let plain = Output::allocate(Place::Host, if is_text { bytes as usize } else { 0 })?;
        let values = plain.buffer().clone();
        let identity = if is_text { None } else { self.identity(&compiled, format, options)? };
        let mut file = RowFile::open(self.path, header, bytes - values.len() as u64, self.in_use)?;

        let target = if is_text { Target::Memory(plain) } else { Target::File(&mut file) };
        let (may_resume, is_big_endian) =
            (identity.is_some(), format == Format::Raw(ByteOrder::Big));
        let errand =
            Errand { identity, is_big_endian, ..Errand::new(compiled.columns(), target, None) };
        let (tally, run, receipt) = match errand.run(pool, &compiled.job, options) {
            Ok(ran) if ran.1.complete => ran,
            unfinished => {
                if !may_resume {
                    file.abandon();
                }
                return unfinished.map(|(_, run, receipt)| (run, receipt));
            }
        };
        let values = values.as_host().and_then(|bytes| bytemuck::try_cast_slice(bytes).ok());
        match compiled.heed(tally).and_then(|()| spell(&mut file, format, values.unwrap_or(&[]))) {
            Ok(()) => file.commit().map(|()| (run, receipt)),
            Err(error) => {
                file.discard();
                receipt.delivered();
                Err(error)
            }
        }
    }

    fn identity(
        &self,
        compiled: &Compiled,
        format: Format,
        options: &Options,
    ) -> Result<Option<Identity>> {
        let path = options.checkpoint.output_name(self.path)?;
        identity(compiled, self.title, &wire::encode(&(format, path)), options)
    }
}

/// Writes the body of a text format. The others have theirs already.
fn spell(file: &mut RowFile, format: Format, values: &[U256]) -> Result<()> {
    let append = |file: &mut RowFile, values: &[U256], before, after| {
        let mut pieces = values.chunks(TEXT_BLOCK).flat_map(|it| text::spell(it, before, after));
        pieces.try_for_each(|piece| file.append(piece.as_bytes()))
    };
    match format {
        Format::Text => append(file, values, "", "\n"),
        Format::Json => {
            let (others, last) = values.split_at(values.len().saturating_sub(1));
            file.append(b"[\n")?;
            append(file, others, " \"", "\",\n")?;
            append(file, last, " \"", "\"\n")?;
            file.append(b"]\n")
        }
        _ => Ok(()),
    }
}
