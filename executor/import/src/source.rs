//! Gets at a file's bytes, and at its text.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use memmap2::Mmap;

use crate::format::is_text;
use crate::limits::DECOMPRESSED_BYTES;
use crate::{Error, Result};

/// A file's bytes. Only the pages that are looked at are read.
pub(crate) fn map(path: &Path) -> Result<Bytes> {
    let file = File::open(path)?;
    if !file.metadata()?.is_file() {
        return drain(file);
    }
    // SAFETY: the mapping is read-only. As with any mapped file, another process must not rewrite
    // it while it is in use.
    #[allow(unsafe_code)]
    let mapping = Arc::new(unsafe { Mmap::map(&file)? });
    let mut mappings = MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner);
    mappings.retain(|known| known.strong_count() > 0);
    mappings.push(Arc::downgrade(&mapping));
    Ok(Bytes::from_owner(Mapped(mapping)))
}

static MAPPINGS: Mutex<Vec<Weak<Mmap>>> = Mutex::new(Vec::new());

struct Mapped(Arc<Mmap>);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Gives back the memory of the mapped files. What is looked at again is mapped again.
pub fn release_mapped_pages() {
    #[cfg(unix)]
    for mapping in MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        // SAFETY: a shared, read-only mapping of a file reads the same afterwards.
        #[allow(unsafe_code)]
        let _ = mapping
            .upgrade()
            .map(|mapping| unsafe { mapping.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) });
    }
}

/// Everything that a pipe or a decompressor yields.
pub(crate) fn drain(stream: impl Read) -> Result<Bytes> {
    let mut bytes = Vec::new();
    let mut stream = stream.take(DECOMPRESSED_BYTES);
    stream.read_to_end(&mut bytes)?;
    if stream.into_inner().read(&mut [0])? > 0 {
        let limit = DECOMPRESSED_BYTES >> 30;
        return Err(Error::invalid(format!(
            "the content passes the limit of {limit} GiB for gzipped and piped input; \
             give it as a plain file"
        )));
    }
    Ok(bytes.into())
}

/// The content of a gzipped file; any other file is its own.
fn decompress(bytes: Bytes) -> Result<Bytes> {
    if !bytes.starts_with(b"\x1f\x8b") {
        return Ok(bytes);
    }
    drain(MultiGzDecoder::new(&bytes[..])).map_err(|error| match error {
        Error::Io(cause) => Error::invalid(format!("cannot decompress the gzip stream: {cause}")),
        other => other,
    })
}

/// What a file holds once it is decompressed.
pub enum Content {
    /// As UTF-8.
    Text(Bytes),
    Binary(Bytes),
}

impl Content {
    pub(crate) fn of(bytes: Bytes) -> Result<Content> {
        let bytes = decompress(bytes)?;
        Ok(if is_text(&bytes) { Content::Text(utf8(&bytes)) } else { Content::Binary(bytes) })
    }
}

/// Reads any file as a model's is read.
pub fn content_of(path: &Path) -> Result<Content> {
    Content::of(map(path)?)
}

/// Text as UTF-8 without a byte-order mark.
fn utf8(bytes: &Bytes) -> Bytes {
    match encoding_rs::UTF_8.decode(bytes).0 {
        Cow::Borrowed(text) => bytes.slice_ref(text.as_bytes()),
        Cow::Owned(text) => text.into(),
    }
}
