//! The field numbers of the schema's tables.

pub mod model {
    pub const OPERATOR_CODES: usize = 1;
    pub const SUBGRAPHS: usize = 2;
    pub const BUFFERS: usize = 4;
    pub const METADATA: usize = 6;
    pub const SIGNATURES: usize = 7;
    pub const EXTERNAL_FILES: usize = 8;
    pub const EXTERNAL_BUFFERS: usize = 9;
}

pub mod operator_code {
    pub const SHORT_CODE: usize = 0;
    pub const CUSTOM_CODE: usize = 1;
    pub const CODE: usize = 3;
}

pub mod subgraph {
    pub const TENSORS: usize = 0;
    pub const INPUTS: usize = 1;
    pub const OUTPUTS: usize = 2;
    pub const OPERATORS: usize = 3;
    pub const NAME: usize = 4;
    pub const DEBUG_INDEX: usize = 5;
}

pub mod operator {
    pub const CODE_INDEX: usize = 0;
    pub const INPUTS: usize = 1;
    pub const OUTPUTS: usize = 2;
    pub const OPTIONS: usize = 4;
    pub const CUSTOM_OPTIONS: usize = 5;
    pub const INTERMEDIATES: usize = 8;
    pub const LARGE_OPTIONS_OFFSET: usize = 9;
    pub const LARGE_OPTIONS_SIZE: usize = 10;
    pub const NEWER_OPTIONS: usize = 12;
    pub const DEBUG_INDEX: usize = 13;
}

pub mod tensor {
    pub const SHAPE: usize = 0;
    pub const TYPE: usize = 1;
    pub const BUFFER: usize = 2;
    pub const NAME: usize = 3;
    pub const QUANTIZATION: usize = 4;
    pub const IS_VARIABLE: usize = 5;
    pub const SPARSITY: usize = 6;
    pub const SHAPE_SIGNATURE: usize = 7;
    pub const HAS_RANK: usize = 8;
    pub const EXTERNAL_BUFFER: usize = 10;
}

pub mod quantization {
    pub const SCALES: usize = 2;
    pub const ZERO_POINTS: usize = 3;
    pub const DETAILS_TYPE: usize = 4;
    pub const DETAILS: usize = 5;
    pub const AXIS: usize = 6;
}

/// `BlockwiseQuantization` and `MultiAxisQuantization`, which differ in their last field.
pub mod blocks {
    pub const SCALES: usize = 0;
    pub const ZERO_POINTS: usize = 1;
    pub const SIZE: usize = 2;
    pub const SHAPE: usize = 3;
    pub const AXES: usize = 3;
}

pub mod sparsity {
    pub const TRAVERSAL_ORDER: usize = 0;
    pub const BLOCK_MAP: usize = 1;
    pub const LEVELS: usize = 2;
}

/// `DimensionMetadata`. Each vector is a union, whose type is in the slot before.
pub mod level {
    pub const IS_SPARSE: usize = 0;
    pub const DENSE_SIZE: usize = 1;
    pub const SEGMENTS: usize = 3;
    pub const INDICES: usize = 5;
}

pub mod buffer {
    pub const DATA: usize = 0;
    pub const OFFSET: usize = 1;
    pub const SIZE: usize = 2;
}

pub mod external_file {
    pub const NAME: usize = 0;
}

pub mod external_buffer {
    pub const ID: usize = 0;
    pub const FILE: usize = 1;
    pub const OFFSET: usize = 2;
    pub const LENGTH: usize = 3;
}

pub mod metadata {
    pub const NAME: usize = 0;
    pub const BUFFER: usize = 1;
}

pub mod signature {
    pub const INPUTS: usize = 0;
    pub const OUTPUTS: usize = 1;
    pub const KEY: usize = 2;
    pub const SUBGRAPH: usize = 4;
}

pub mod tensor_map {
    pub const NAME: usize = 0;
    pub const TENSOR: usize = 1;
}
