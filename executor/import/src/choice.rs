//! Which of the modules in one file is read.

use crate::{Error, Result};

/// The index of the module that is `wanted`, counted from 1, or else of the last.
pub(crate) fn choose(count: usize, wanted: Option<usize>) -> Result<usize> {
    match wanted.unwrap_or(count) {
        number if (1..=count).contains(&number) => Ok(number - 1),
        number => Err(Error::invalid(format!("there is no module {number}: it holds {count}"))),
    }
}
