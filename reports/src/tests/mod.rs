//! Tests of whole results. They are unit tests because they look at charts before those are pixels.

#[cfg(feature = "browser-test")]
mod browser;
mod estimates;
mod fixture;
mod runtime;
mod shown;
mod stats;
mod stored;
