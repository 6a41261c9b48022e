//! Decodes a protocol buffer, and says which one is damaged.

use std::fmt::Display;

use bytes::Bytes;
use prost::Message;

use crate::{Error, Result};

pub(crate) fn decode<M: Message + Default>(what: impl Display, bytes: Bytes) -> Result<M> {
    M::decode(bytes).map_err(|cause| {
        let cause = cause.to_string();
        // The rest is a path through our own structures, as long as the nesting is deep.
        let cause = cause.rsplit(": ").next().unwrap_or_default();
        Error::invalid(format!("the {what} is truncated or corrupt ({cause})"))
    })
}
