//! Multiples of points of secp256k1, for public scalars.

mod job;
mod trials;

use std::path::Path;
use std::sync::Arc;

use gpupool_kernels::scalar::POINT_BYTES;
use gpupool_runtime::buffer::Buffer;
use gpupool_runtime::rows::{Source, Speed};
use gpupool_runtime::{Error, Result, wire};
use job::ScalarJob;

use super::{ByteJob, Prepared, bytes, check_bytes, hex};
use crate::Workload;
use crate::table::{Side, Table};
use crate::text::show;

pub(crate) const WORKLOAD: Workload = Workload {
    name: "scalar-mul",
    version: 1,
    rebuild: |bytes| Ok(Arc::new(wire::decode::<ScalarJob>(bytes)?.checked()?)),
    selftest: trials::selftest,
    bench: trials::bench,
};

const OFF_THE_CURVE: &str = "it is not a point of secp256k1";

/// Scalars, and the points to multiply by them.
pub struct Products {
    scalars: Table,
    points: Option<Table>,
    /// The points' file, and each one's line in it.
    lines: Option<(String, Vec<u64>)>,
}

impl Products {
    /// Multiples of the generator. A scalar is a row of 32 bytes, highest first, modulo the order.
    pub fn new(scalars: impl Into<Table>) -> Self {
        Self { scalars: scalars.into(), points: None, lines: None }
    }

    /// Multiples of these points instead, one for each scalar. A point is a row of 33 or 65 bytes: its
    /// SEC1 form, and then zeros if that is shorter.
    #[must_use]
    pub fn with_points(self, points: impl Into<Table>) -> Self {
        Self { points: Some(points.into()), lines: None, ..self }
    }

    /// The same, from each point's SEC1 form of 1, 33 or 65 bytes.
    pub fn with_forms(self, forms: &[impl AsRef<[u8]>]) -> Result<Self> {
        let width =
            if forms.iter().any(|form| form.as_ref().len() == 65) { 65 } else { POINT_BYTES };
        let mut data = vec![0; forms.len() * width];
        for ((form, row), index) in
            forms.iter().map(AsRef::as_ref).zip(data.chunks_mut(width)).zip(0..)
        {
            check_form(form).map_err(|error| error.at(format!("point {index}")))?;
            row[..form.len()].copy_from_slice(form);
        }
        Ok(self.with_points(bytes(Buffer::from_vec(data), [forms.len(), width])))
    }

    /// Files with a hexadecimal scalar, and a hexadecimal SEC1 form, to a line.
    pub fn read(scalars: &Path, points: Option<&Path>) -> Result<Self> {
        let mut data = Vec::new();
        hex::each_line(scalars, |_, digits| match digits.len() {
            0 => Ok(()),
            64 => hex::append(digits, &mut data),
            _ => match digits.trim_start_matches('0') {
                digits if digits.len() <= 64 => hex::append(&format!("{digits:0>64}"), &mut data),
                _ => Err(Error::input(format!("{} has more than 256 bits", show(digits)))),
            },
        })?;
        let count = data.len() / 32;
        let products = Self::new(bytes(Buffer::from_vec(data), [count, 32]));
        let Some(path) = points else { return Ok(products) };
        let (mut data, mut ends, mut lines) = (Vec::new(), vec![0], Vec::new());
        hex::each_line(path, |line, digits| {
            if !digits.is_empty() {
                hex::append(digits, &mut data)?;
                check_form(&data[ends[lines.len()]..])?;
                ends.push(data.len());
                lines.push(line);
            }
            Ok(())
        })?;
        let forms: Vec<_> = ends.windows(2).map(|span| &data[span[0]..span[1]]).collect();
        Ok(Self {
            lines: Some((path.display().to_string(), lines)),
            ..products.with_forms(&forms)?
        })
    }

    /// The batch, whose rows are compressed points of 33 bytes. Infinity is all zeros.
    pub fn prepare(self) -> Result<Prepared> {
        let Self { mut scalars, points, lines } = self;
        check_bytes(&mut scalars, "scalars")?;
        if scalars.width() != 32 && scalars.rows() > 0 {
            return Err(Error::input(format!(
                "a scalar is a row of 32 bytes, not {}",
                scalars.width()
            )));
        }
        let side = |mut points: Table| {
            check_bytes(&mut points, "points")?;
            if points.rows() != scalars.rows() {
                let error = Error::input(format!(
                    "there are {} points for {} scalars",
                    points.rows(),
                    scalars.rows()
                ));
                return Err(lines.iter().fold(error, |error, (file, _)| error.at(file)));
            }
            Ok(Side { width: Some(points.width()), data: points.read(0..points.rows())? })
        };
        let side = points.map(side).transpose()?;
        let job = ScalarJob { width: side.as_ref().and_then(|side| side.width) }.checked()?;
        let (bytes, [cpu, gpu]) =
            ((32 + job.width.unwrap_or(0) + POINT_BYTES) as f64, job.seconds());
        let speed = Speed {
            key: format!("scalar-mul/{:?}", job.width),
            gpu: bytes / gpu,
            cpu: bytes / cpu,
        };
        let explain = Box::new(move |row| match &lines {
            Some((file, lines)) => {
                Error::input(OFF_THE_CURVE).at_line(lines[row as usize]).in_file(file)
            }
            None => Error::input(OFF_THE_CURVE).at(format!("point {row}")),
        });
        let (job, title, version) = (Arc::new(job), "scalar-mul", WORKLOAD.version);
        Ok(Prepared {
            table: scalars,
            job: ByteJob { job, title, version, side, output_bytes: POINT_BYTES, speed, explain },
        })
    }
}

fn check_form(form: &[u8]) -> Result<()> {
    match (form, form.len()) {
        ([0, rest @ ..], 1 | 33 | 65) if rest.iter().all(|&byte| byte == 0) => Ok(()),
        ([2 | 3, ..], 33) | ([4, ..], 65) => Ok(()),
        (_, len) => Err(Error::input(format!(
            "these {len} bytes are no SEC1 form: that is 02 or 03 and x, 04 and x and y, or 00 for infinity"
        ))),
    }
}
