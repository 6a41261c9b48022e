//! Values outside planned memory, such as lists, and the routines that compute on them.

pub(crate) mod call;
pub(crate) mod elements;
pub(crate) mod facts;
pub(crate) mod items;
pub(crate) mod list;
pub(crate) mod pattern;
