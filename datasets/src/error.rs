//! Why a file of tensors could not be read or written. The caller adds the file's name.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Import(#[from] opscope_import::Error),
    #[error(transparent)]
    Zip(#[from] zip::result::ZipError),
    #[error(transparent)]
    Tensor(#[from] opscope_ir::TensorError),
    #[error(transparent)]
    Runtime(#[from] opscope_runtime::Error),
}
