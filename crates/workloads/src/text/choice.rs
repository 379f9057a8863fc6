//! Options whose value is one of a few names.

use gpupool_runtime::{Error, Result};

use super::show;

/// The choice that `given` names, whatever its case, hyphens and underscores. Each choice's first
/// name is the one that an error offers.
pub fn choose<T: Copy>(given: &str, what: &str, choices: &[(T, &[&str])]) -> Result<T> {
    let plain = |name: &'_ str| {
        let letters = name.trim().bytes().filter(|byte| !b"-_".contains(byte));
        letters.map(|byte| byte.to_ascii_lowercase()).collect::<Vec<_>>()
    };
    let find = |is_meant: &dyn Fn(&&str) -> bool| {
        choices.iter().find(|(_, names)| names.iter().any(is_meant)).map(|(choice, _)| *choice)
    };
    find(&|name| *name == given).or_else(|| find(&|name| plain(name) == plain(given))).ok_or_else(
        || {
            let mut names: Vec<_> = choices.iter().map(|(_, names)| names[0]).collect();
            let last = names.pop().unwrap_or_default();
            Error::input(format!(
                "{} is not {what}: use {} or {last}",
                show(given),
                names.join(", ")
            ))
        },
    )
}

/// Lets an enum be parsed from its variants' names, with [`choose`].
macro_rules! choices {
    ($type:ty, $what:literal { $($variant:ident = $($name:literal)|+),* $(,)? }) => {
        impl std::str::FromStr for $type {
            type Err = gpupool_runtime::Error;

            fn from_str(given: &str) -> gpupool_runtime::Result<Self> {
                $crate::text::choose(given, $what, &[$((Self::$variant, &[$($name),+])),*])
            }
        }
    };
}
pub(crate) use choices;

#[test]
fn a_name_is_taken_in_any_spelling_and_a_wrong_one_lists_the_choices() {
    let pick = |given| choose(given, "a kind", &[(1, &["iqp"]), (2, &["iqp-z", "z"]), (3, &["b"])]);
    assert_eq!(["iqp", " IQP_Z", "iqpz", "Z"].map(|given| pick(given).unwrap()), [1, 2, 2, 2]);
    assert_eq!(pick("").unwrap_err().to_string(), "\"\" is not a kind: use iqp, iqp-z or b");
}
