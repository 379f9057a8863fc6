//! `gpupool encode`.

use std::path::PathBuf;

use clap::Args;
use gpupool_workloads::encode::FileJob;

use super::session::{Exit, Session};
use crate::{Columns, Encode, Encoding, Entanglement, Error, Outcome, Precision, Result, Rotation};

#[derive(Args)]
pub struct Arguments {
    /// A .npy, Parquet, Arrow or CSV file, with a sample in each row
    input: PathBuf,
    /// Qubits in a state, from 1 to 30
    #[arg(long, value_name = "N")]
    qubits: u32,
    /// amplitude, angle, basis, phase, iqp-z, iqp, z-feature-map, zz-feature-map, angle-embedding or iqp-embedding
    #[arg(long, value_name = "NAME")]
    encoding: Encoding,
    /// float32 for complex64 states, or float64 for complex128
    #[arg(long, default_value = "float32")]
    precision: Precision,
    /// Layers of a feature map [default: 2] or of iqp-embedding [default: 1]
    #[arg(long, value_name = "N")]
    reps: Option<u32>,
    /// The pairs of zz-feature-map or iqp-embedding: full, linear, circular, or such as 0-1,2-3 [default: full]
    #[arg(long, value_name = "PAIRS")]
    entanglement: Option<Entanglement>,
    /// The axis of angle-embedding: X, Y or Z [default: X]
    #[arg(long, value_name = "AXIS")]
    rotation: Option<Rotation>,
    /// The feature columns, by name or by number from 0 [default: all but the label]
    #[arg(long, value_delimiter = ',', value_name = "A,B,...")]
    columns: Option<Vec<String>>,
    /// A column to leave out
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// The first row of a CSV file names its columns
    #[arg(long)]
    header: bool,
    /// The first row of a CSV file is data
    #[arg(long, conflicts_with = "header")]
    no_header: bool,
}

pub fn run(arguments: Arguments, session: &Session) -> Result<Exit> {
    let Arguments {
        input,
        qubits,
        encoding,
        precision,
        reps,
        entanglement,
        rotation,
        columns,
        label,
        header,
        no_header,
    } = arguments;
    let output = session
        .settings
        .output
        .as_ref()
        .ok_or_else(|| Error::input("name the file for the states with -o OUT.npy"))?;
    let request = Encode { qubits, encoding, precision, reps, entanglement, rotation };
    let columns =
        Columns { features: columns, label, header: (header || no_header).then_some(header) };
    let pool = session.pool()?;
    let job =
        FileJob::new(pool.runtime(), (&input, &columns), &request, output, &session.checkpoint())?;
    let (result, run, receipt) = job.run(&session.options()?)?;
    let wrote = format!("{}: {} states of {qubits} qubits\n", output.display(), result.rows);
    let text = if run.complete { &wrote } else { "" };
    session.deliver(&Outcome { result, run }, text, None, receipt, Exit::Done)
}
