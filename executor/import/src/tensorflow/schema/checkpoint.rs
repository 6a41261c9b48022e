//! The values of a checkpoint's index.

use prost::Message;

use super::Shape;

#[derive(Message)]
pub struct BundleHeader {
    #[prost(uint32, tag = "1")]
    pub shards: u32,
    #[prost(bool, tag = "2")]
    pub is_big_endian: bool,
}

#[derive(Message)]
pub struct BundleEntry {
    #[prost(int32, tag = "1")]
    pub data_type: i32,
    #[prost(message, required, tag = "2")]
    pub shape: Shape,
    #[prost(uint32, tag = "3")]
    pub shard: u32,
    #[prost(uint64, tag = "4")]
    pub offset: u64,
    #[prost(uint64, tag = "5")]
    pub size: u64,
    #[prost(fixed32, tag = "6")]
    pub checksum: u32,
    #[prost(message, repeated, tag = "7")]
    pub slices: Vec<TensorSlice>,
}

#[derive(Message)]
pub struct TensorSlice {
    #[prost(message, repeated, tag = "1")]
    pub extents: Vec<Extent>,
}

#[derive(Message)]
pub struct Extent {
    #[prost(int64, tag = "1")]
    pub start: i64,
    /// `None` is the whole dimension.
    #[prost(int64, optional, tag = "2")]
    pub length: Option<i64>,
}
