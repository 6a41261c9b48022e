//! Errors, in the words and with the kinds that users see.

use std::fmt::Display;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    pub(crate) unbound: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An assertion inside the model does not hold.
    CheckFailed,
    /// Bad usage, bad input, or a limit passed.
    Invalid,
    /// Valid input that is not supported yet.
    Unsupported,
    /// [`Settings::stop`](crate::Settings::stop) was set.
    Stopped,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Error {
        Error { kind, message: message.to_string(), unbound: Vec::new() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The dimensions that need a size in [`Settings::dims`](crate::Settings::dims).
    pub fn unbound_dimensions(&self) -> &[String] {
        &self.unbound
    }

    pub(crate) fn invalid(message: impl Display) -> Error {
        Error::new(ErrorKind::Invalid, message)
    }

    /// Names the file that the error is about.
    pub(crate) fn in_file(self, name: impl Display) -> Error {
        Error { message: format!("{name}: {}", self.message), ..self }
    }
}

impl From<opscope_runtime::Error> for Error {
    fn from(error: opscope_runtime::Error) -> Error {
        use opscope_runtime::Error::*;
        match error {
            CheckFailed(_) => Error::new(ErrorKind::CheckFailed, error),
            Invalid(_) => Error::invalid(error),
            OutOfMemory { .. } => Error::invalid(format!("{error} (--max-memory sets the limit)")),
            Runaway { ref inputs, .. } => Error::invalid(format!(
                "{error}. Give real values, as in --inputs {}=0.7, or in a file",
                shlex::try_quote(&inputs[0]).unwrap_or_default()
            )),
            Unsupported(_) | NotConstant(_) => Error::new(ErrorKind::Unsupported, error),
            Interrupted => Error::new(ErrorKind::Stopped, error),
        }
    }
}

impl From<opscope_reports::Error> for Error {
    fn from(error: opscope_reports::Error) -> Error {
        Error::invalid(error)
    }
}
