//! `gpupool field`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use gpupool_runtime::Receipt;
use gpupool_workloads::field::{Evaluated, Evaluation};
use serde::Serialize;

use super::{Exit, Session};
use crate::{
    AtZero, ByteOrder, Ending, Field, Outcome, Prime, R1cs, Reading, Result, WitnessCheck,
};

/// The signals of a row that the text shows.
const SIGNALS_SHOWN: usize = 12;

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compute an expression over files of values, element by element
    Eval(Eval),
    /// Find the rows of a circom circuit that witnesses violate; exit 1 if there are any
    Check(Check),
}

#[derive(Args)]
struct Eval {
    /// Such as "a*b + c", with + - * / ^, inverse() and square(); or all of it in sum(), product() or dot(,)
    #[arg(allow_hyphen_values = true)]
    expression: String,
    /// Each name's values: text, JSON, .wtns, .npy limbs, or raw 32-byte records (.bin)
    #[arg(value_name = "NAME=FILE", value_parser = binding)]
    inputs: Vec<(String, PathBuf)>,
    /// bn254, bn254-fq, bls12-381, secp256k1, or an odd prime below 2^256
    #[arg(long, default_value = "bn254")]
    field: Prime,
    /// little or big, which raw records need
    #[arg(long, value_name = "ORDER")]
    byte_order: Option<ByteOrder>,
    /// Take the residue of a value that is negative, or not below the prime
    #[arg(long)]
    reduce: bool,
    /// Take 0 as the inverse of 0
    #[arg(long)]
    allow_zero: bool,
}

#[derive(Args)]
struct Check {
    /// A .r1cs file
    circuit: PathBuf,
    /// .wtns or JSON files
    #[arg(required = true)]
    witnesses: Vec<PathBuf>,
    /// The circuit's .sym file, for the names of signals
    #[arg(long, value_name = "FILE")]
    sym: Option<PathBuf>,
    /// List this many of each witness's violated rows
    #[arg(long, value_parser = super::values::size, default_value_t = 100, value_name = "N")]
    first: usize,
    /// List all of them
    #[arg(long, conflicts_with = "first")]
    all: bool,
}

fn binding(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty());
    parts.map(|(name, path)| (name.into(), path.into())).ok_or("write it as NAME=FILE")
}

pub fn run(arguments: Arguments, session: &Session) -> Result<Exit> {
    match arguments.command {
        Command::Eval(arguments) => eval(arguments, session),
        Command::Check(arguments) => check(arguments, session),
    }
}

fn eval(arguments: Eval, session: &Session) -> Result<Exit> {
    let Eval { expression, inputs, field, byte_order, reduce, allow_zero } = arguments;
    let pool = session.pool()?;
    let (field, reading) =
        (Field::new(pool.runtime().clone(), field), Reading { byte_order, reduce });
    let evaluation =
        Evaluation::new(&field, &expression, &inputs, reading, AtZero::allowed(allow_zero))?;
    let paths: Vec<&Path> = inputs.iter().map(|(_, path)| &**path).collect();
    let formats = [&["npy"], super::output::TEXT].concat();
    let file = match &session.settings.output {
        _ if evaluation.is_total() => session.output_file(&paths)?,
        Some(path) => session.check_output(path, &formats).map(|()| None)?,
        None => None,
    };
    let (result, run, receipt) =
        evaluation.run(session.settings.output.as_deref(), &session.options()?)?;
    let text = match &result {
        Evaluated::Elements(count) if run.complete => format!("wrote {count} elements\n"),
        Evaluated::Value(Some(value)) => format!("{value}\n"),
        _ => String::new(),
    };
    session.deliver(&Outcome { result, run }, &text, file, receipt, Exit::Done)
}

/// One witness's part of the result.
#[derive(Serialize)]
#[serde(untagged)]
enum Entry {
    Checked {
        file: String,
        constraints: u64,
        violated: usize,
        first_violated: Vec<u64>,
        /// Those of each listed row, if there are names.
        #[serde(skip_serializing_if = "Option::is_none")]
        signals: Option<Vec<Vec<String>>>,
    },
    Broken {
        file: String,
        error: String,
    },
}

impl Entry {
    fn text(&self, circuit: &R1cs) -> String {
        let (file, constraints, violated, rows) = match self {
            Self::Broken { file, .. } => return format!("{file}: not checked\n"),
            Self::Checked { file, constraints, violated: 0, .. } => {
                return format!("{file}: all {constraints} constraints hold\n");
            }
            Self::Checked { file, constraints, violated, first_violated, .. } => {
                (file, constraints, violated, first_violated)
            }
        };
        let mut text = format!("{file}: violates {violated} of {constraints} constraints\n");
        for &row in rows {
            let mut signals = circuit.signals_in(row);
            if signals.len() > SIGNALS_SHOWN {
                let others = signals.drain(SIGNALS_SHOWN..).count();
                signals.push(format!("and {others} more"));
            }
            text += &format!("  row {row}: {}\n", signals.join(", "));
        }
        if rows.len() < *violated {
            text += &format!("  and {} more, which --all lists\n", violated - rows.len());
        }
        text
    }
}

fn check(arguments: Check, session: &Session) -> Result<Exit> {
    let Check { circuit: path, witnesses, sym, first, all } = arguments;
    let inputs: Vec<&Path> = witnesses.iter().chain([&path]).chain(&sym).map(|it| &**it).collect();
    let (file, pool) = (session.output_file(&inputs)?, session.pool()?);
    let circuit = sym.iter().try_fold(R1cs::view(&path)?, R1cs::with_names)?;
    let (verdicts, run) = circuit.check_files(pool.runtime(), &witnesses, &session.options()?)?;

    let failures = verdicts.iter().filter_map(|verdict| verdict.as_ref().err());
    let failure = failures.map(|error| session.fail(error)).reduce(Exit::or_worse);
    let is_violated = verdicts.iter().flatten().any(|verdict| !verdict.violated_rows.is_empty());
    let mut verdicts = verdicts.into_iter();
    let entry = |path: &PathBuf| match (path.display().to_string(), verdicts.next()) {
        (file, Some(Ok(WitnessCheck { constraints, violated_rows: mut rows }))) => {
            let violated = rows.len();
            rows.truncate(if all { violated } else { first });
            let signals =
                sym.as_ref().map(|_| rows.iter().map(|&row| circuit.signals_in(row)).collect());
            Entry::Checked { file, constraints, violated, first_violated: rows, signals }
        }
        (file, Some(Err(error))) => Entry::Broken { file, error: error.to_string() },
        (file, None) => Entry::Broken { file, error: "the run ended before it was checked".into() },
    };
    let result: Vec<_> = witnesses.iter().map(entry).collect();
    let text: String = result.iter().map(|entry| entry.text(&circuit)).collect();
    let (done, failure) = (
        if is_violated { Exit::No } else { Exit::Done },
        failure.filter(|_| run.ending != Ending::Interrupted),
    );
    let exit = session.deliver(&Outcome { result, run }, &text, file, Receipt::default(), done)?;
    Ok(failure.unwrap_or(exit))
}
