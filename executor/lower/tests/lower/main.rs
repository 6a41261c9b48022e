//! Each test is a short program, lowered and run under both plans.

mod coverage;
mod entries;
mod harness;
mod hlo;
mod hlo_bodies;
mod hlo_elements;
mod hlo_linear_algebra;
mod hlo_products;
mod kinds;
mod manual;
mod onnx;
mod partial;
mod single_ops;
mod tensorflow;
mod tf_data;
mod tf_regions;
mod tfl;
mod tfrt;
mod xla;
