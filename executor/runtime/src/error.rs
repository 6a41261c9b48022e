//! Why a graph could not be built, planned or run.

use bytesize::ByteSize;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The program or its data makes no sense: shapes that disagree, an index out of range.
    #[error("{0}")]
    Invalid(String),
    /// Valid, but not implemented.
    #[error("{0}")]
    Unsupported(String),
    /// An assertion inside the model does not hold.
    #[error("{0}")]
    CheckFailed(String),
    #[error("this needs at least {} of memory, and the limit is {}", ByteSize(*needed as u64), ByteSize(*limit as u64))]
    OutOfMemory { needed: usize, limit: usize },
    /// A loop goes on and on, and its condition depends on these synthetic inputs.
    #[error("{place} has not ended after {trips} trips, on synthetic values of {}", inputs.join(", "))]
    Runaway { place: String, trips: u64, inputs: Vec<String> },
    #[error("the run was stopped")]
    Interrupted,
    /// While lowering: the operand at this index decides a shape, but is not constant.
    #[error("operand {0} must be a constant")]
    NotConstant(usize),
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Error {
        Error::Invalid(message.into())
    }

    pub fn unsupported(message: impl Into<String>) -> Error {
        Error::Unsupported(message.into())
    }

    /// Says where the error arose.
    pub fn at(self, place: impl std::fmt::Display) -> Error {
        match self {
            Error::Invalid(message) => Error::Invalid(format!("{place}: {message}")),
            Error::Unsupported(message) => Error::Unsupported(format!("{place}: {message}")),
            Error::CheckFailed(message) => Error::CheckFailed(format!("{place}: {message}")),
            other => other,
        }
    }
}

impl From<opscope_ir::TensorError> for Error {
    fn from(error: opscope_ir::TensorError) -> Error {
        Error::Invalid(error.to_string())
    }
}

impl From<opscope_kernels::InvalidShape> for Error {
    fn from(error: opscope_kernels::InvalidShape) -> Error {
        Error::Invalid(error.to_string())
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
