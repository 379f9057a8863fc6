//! An expression over files, as the command line runs it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gpupool_runtime::buffer::{Output, Place};
use gpupool_runtime::checkpoint::Checkpoint;
use gpupool_runtime::rows::Target;
use gpupool_runtime::{Error, Options, Receipt, Result, Run};
use serde::Serialize;

use super::write::{Destination, identity};
use super::{Format, Reading};
use crate::field::formula::Parser;
use crate::field::lower::Goal;
use crate::field::plan::Errand;
use crate::field::program::Fold;
use crate::field::{AtZero, Field, FieldArray, Values, decimal};
use crate::text::show;

/// An expression whose arrays are files, read and ready to run.
pub struct Evaluation {
    array: FieldArray,
    fold: Option<Fold>,
    title: String,
    inputs: Vec<PathBuf>,
    reading: Reading,
}

/// What an [`Evaluation`] gives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Evaluated {
    /// The number of elements in the output file.
    Elements(u64),
    /// A sum or product in decimal, unless the run is not complete.
    Value(Option<String>),
}

impl Evaluation {
    /// `expression`, in which each of the names in `inputs` stands for its file.
    pub fn new(
        field: &Field,
        expression: &str,
        inputs: &[(String, PathBuf)],
        reading: Reading,
        at_zero: AtZero,
    ) -> Result<Self> {
        let mut files = HashMap::new();
        for (name, path) in inputs {
            if files.insert(&**name, (path, None)).is_some() {
                return Err(Error::input(format!("{} is given twice", show(name))));
            }
        }
        let mut first: Option<(&PathBuf, u64)> = None;
        let look_up = &mut |name: &str| {
            let missing = || Error::input(format!("{} has no file: add {name}=FILE", show(name)));
            let (path, array): &mut (_, Option<FieldArray>) =
                files.get_mut(name).ok_or_else(missing)?;
            let array = match array {
                Some(array) => array,
                None => array.insert(field.view(Values::read(*path, field.prime(), reading)?)),
            };
            match *first.get_or_insert((*path, array.len())) {
                (other, len) if len != array.len() => {
                    let why =
                        format!("it has {} values, and {} has {len}", array.len(), other.display());
                    Err(Error::input(why).in_file(path))
                }
                _ => Ok(array.clone()),
            }
        };
        let (text, reduce) = (expression, reading.reduce);
        let (array, fold) =
            Parser { field, text, at_zero, reduce, look_up, position: 0 }.parse()?;
        if let Some((name, _)) = inputs.iter().find(|(name, _)| files[&**name].1.is_none()) {
            return Err(Error::input(format!("the expression does not use {}", show(name))));
        }
        if let Some((path, 0)) = first {
            field.0.pool.observer().notice(format!("{} has no values", path.display()));
        }
        let (title, paths) = (format!("field eval {}", show(text)), inputs.iter());
        Ok(Self {
            array,
            fold,
            title,
            inputs: paths.map(|(_, path)| path.clone()).collect(),
            reading,
        })
    }

    /// Whether it gives one value, and not a file.
    pub fn is_total(&self) -> bool {
        self.fold.is_some()
    }

    /// Runs it, or resumes it. Only an expression that is not a total needs, and writes, `output`.
    pub fn run(
        &self,
        output: Option<&Path>,
        options: &Options,
    ) -> Result<(Evaluated, Run, Receipt)> {
        if let Some(fold) = self.fold {
            let is_binary = |path: &&Path| {
                !matches!(Format::named(path, None), Ok(None | Some(Format::Json | Format::Text)))
            };
            if let Some(path) = output.filter(is_binary) {
                let why = "a total is written as text: name a .txt or .json file";
                return Err(Error::input(why).in_file(path));
            }
            return self.total(fold, options);
        }
        let path = output.ok_or_else(|| {
            Error::input("name the output with -o: a .txt, .json, .npy, .wtns or .bin file")
        })?;
        let mut in_use: Vec<&Path> = self.inputs.iter().map(|path| &**path).collect();
        if let Checkpoint::File(checkpoint) = &options.checkpoint {
            in_use.push(checkpoint);
        }
        let (title, byte_order) =
            (&format!("{} -o {}", self.title, path.display()), self.reading.byte_order);
        let destination = Destination { path, byte_order, in_use: &in_use, title };
        let (run, receipt) = destination.write(&self.array, options)?;
        Ok((Evaluated::Elements(self.array.len()), run, receipt))
    }

    fn total(&self, fold: Fold, options: &Options) -> Result<(Evaluated, Run, Receipt)> {
        let compiled = self.array.compile(Goal::Fold(fold))?;
        let identity = identity(&compiled, &self.title, &[], options)?;
        let nothing = Target::Memory(Output::allocate(Place::Host, 0)?);
        let errand = Errand { identity, ..Errand::new(compiled.columns(), nothing, None) };
        let (tally, run, receipt) = errand.run(&self.array.field.0.pool, &compiled.job, options)?;
        if run.complete
            && let Err(error) = compiled.heed(tally)
        {
            receipt.delivered();
            return Err(error);
        }
        Ok((Evaluated::Value(run.complete.then(|| decimal(compiled.total(tally)))), run, receipt))
    }
}
