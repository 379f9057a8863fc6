//! Which of a file's columns are features, and which is the label.

use gpupool_runtime::{Error, Observer, Result};

use crate::text::{composed, show};

/// How to read a Parquet, Arrow or CSV file. A column is given by its name, or its number from 0.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Columns {
    /// The features, in this order. By default all columns but the label.
    pub features: Option<Vec<String>>,
    /// A column that is not a feature.
    pub label: Option<String>,
    /// Whether a CSV file's first row names its columns. By default the contents decide.
    pub header: Option<bool>,
}

/// A label for each row.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Labels {
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<String>),
}

/// The number of the column that `wanted` names.
pub(super) fn find(names: &[String], wanted: &str) -> Result<usize> {
    let wanted = wanted.trim();
    let exact = names.iter().position(|name| name == wanted);
    let plain = |name: &str| composed(name.trim()).to_lowercase();
    let loose = || names.iter().position(|name| plain(name) == plain(wanted));
    exact.or_else(loose).or(wanted.parse().ok().filter(|&index| index < names.len())).ok_or_else(
        || {
            let some: Vec<_> = names.iter().take(12).map(|name| show(name)).collect();
            let more = if names.len() > some.len() { ", ..." } else { "" };
            Error::input(format!(
                "there is no column {}, only {}{more}",
                show(wanted),
                some.join(", ")
            ))
        },
    )
}

impl Columns {
    /// The numbers of the feature columns. `indices` names those that pandas wrote as its index.
    pub(super) fn choose(
        &self,
        names: &[String],
        indices: &[String],
        observer: &Observer,
    ) -> Result<Vec<usize>> {
        let label = self.label.as_ref().map(|label| find(names, label)).transpose()?;
        let mut chosen: Vec<usize> = match &self.features {
            Some(features) => {
                features.iter().map(|name| find(names, name)).collect::<Result<_>>()?
            }
            None => (0..names.len()).collect(),
        };
        chosen.retain(|&column| Some(column) != label);
        if self.features.is_none() {
            chosen.retain(|&column| {
                let name = names[column].trim().to_lowercase();
                let index = indices.contains(&names[column])
                    || column == 0 && ["", "unnamed: 0"].contains(&&*name);
                if index {
                    observer
                        .notice(format!("leaving out column {column}, which is a pandas index"));
                } else if ["label", "labels", "target", "class", "id"].contains(&&*name) {
                    observer.notice(format!(
                        "column {} is read as a feature: name it as the label if it is not one",
                        show(&names[column])
                    ));
                }
                !index
            });
        }
        if chosen.is_empty() {
            Err(Error::input("there are no feature columns"))
        } else {
            Ok(chosen)
        }
    }
}
