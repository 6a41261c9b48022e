//! TensorFlow's ops on numeric tensors, one file a family.

mod activation;
pub(crate) mod arguments;
mod arrange;
mod binary;
mod blocks;
mod boxes;
mod colour;
mod convolution;
mod detection;
mod diagonal;
mod embedding;
mod fused;
pub(crate) mod gather;
mod general;
mod generate;
mod normalization;
mod order;
mod patches;
mod pool;
mod product;
mod quantize;
mod reduce;
mod resize;
mod search;
mod segment;
pub(crate) mod shape;
mod signal;
pub(crate) mod slice;
mod solve;
mod unary;
mod uniform;
mod warp;
mod window;

use crate::table::Family;

pub(crate) const FAMILIES: &[Family] = &[
    activation::OPS,
    arrange::OPS,
    binary::OPS,
    blocks::OPS,
    boxes::OPS,
    colour::OPS,
    convolution::OPS,
    detection::OPS,
    diagonal::OPS,
    embedding::OPS,
    fused::OPS,
    gather::OPS,
    general::OPS,
    generate::OPS,
    normalization::OPS,
    order::OPS,
    patches::OPS,
    pool::OPS,
    product::OPS,
    quantize::OPS,
    reduce::OPS,
    resize::OPS,
    search::OPS,
    segment::OPS,
    shape::OPS,
    signal::OPS,
    slice::OPS,
    solve::OPS,
    unary::OPS,
    uniform::OPS,
    warp::OPS,
];
