//! Rules that several dialects share, because they read only operands. What a dialect keeps in an
//! attribute comes as a parameter.

pub(crate) mod arrays;
pub(crate) mod audio;
pub(crate) mod elementwise;
pub(crate) mod open_ended;
pub(crate) mod operands;
pub(crate) mod random;
pub(crate) mod reductions;
pub(crate) mod slices;
pub(crate) mod table;
