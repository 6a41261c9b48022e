//! The fields of each operator's options table, in the schema's order, by their attribute names.

use super::options::Kind::{self, *};

type Field = (&'static str, Kind);

const UNUSED: Field = ("", Unused);
const PADDING: Field = ("padding", Enum(&["SAME", "VALID"]));
const STRIDE_W: Field = ("stride_w", Int(0));
const STRIDE_H: Field = ("stride_h", Int(0));
const DILATION_W: Field = ("dilation_w_factor", Int(1));
const DILATION_H: Field = ("dilation_h_factor", Int(1));
const ACTIVATION: Field = (
    "fused_activation_function",
    Enum(&["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"]),
);
const ASYMMETRIC: Field = ("asymmetric_quantize_inputs", Bool(false));
const AXIS: Field = ("axis", Int(0));
const TIME_MAJOR: Field = ("time_major", Bool(false));
const MERGE_OUTPUTS: Field = ("merge_outputs", Bool(false));
const CELL_CLIP: Field = ("cell_clip", Float);
const PROJECTION_CLIP: Field = ("proj_clip", Float);
const ALIGN_CORNERS: Field = ("align_corners", Bool(false));
const HALF_PIXEL_CENTERS: Field = ("half_pixel_centers", Bool(false));

/// A name with a dot is a field of a dictionary attribute.
#[rustfmt::skip]
pub fn of(operator: &str) -> &'static [Field] {
    match operator {
        "ADD" | "SUB" => &[ACTIVATION, ("pot_scale_int16", Bool(true))],
        "MUL" | "DIV" | "L2_NORMALIZATION" => &[ACTIVATION],
        "ARG_MAX" | "ARG_MIN" => &[("output_type", ElementType(0))],
        "AVERAGE_POOL_2D" | "MAX_POOL_2D" | "L2_POOL_2D" => &[
            PADDING, STRIDE_W, STRIDE_H, ("filter_width", Int(0)), ("filter_height", Int(0)),
            ACTIVATION,
        ],
        "BATCH_MATMUL" => &[("adj_x", Bool(false)), ("adj_y", Bool(false)), ASYMMETRIC],
        "BIDIRECTIONAL_SEQUENCE_LSTM" => &[
            ACTIVATION, CELL_CLIP, PROJECTION_CLIP, MERGE_OUTPUTS, ("time_major", Bool(true)),
            ASYMMETRIC,
        ],
        "BIDIRECTIONAL_SEQUENCE_RNN" => &[TIME_MAJOR, ACTIVATION, MERGE_OUTPUTS, ASYMMETRIC],
        "BUCKETIZE" => &[("boundaries", Floats)],
        "CALL" => &[("callee", Subgraph)],
        "CALL_ONCE" => &[("session_init_function", Subgraph)],
        "CONCATENATION" => &[AXIS, ACTIVATION],
        "CONCAT_EMBEDDINGS" => &[
            ("num_channels", Int(0)), ("num_columns_per_channel", Ints),
            ("embedding_dim_per_channel", Ints),
        ],
        "CONV_2D" => &[PADDING, STRIDE_W, STRIDE_H, ACTIVATION, DILATION_W, DILATION_H],
        "CONV_3D" | "CONV_3D_TRANSPOSE" => &[
            PADDING, ("stride_d", Int(0)), STRIDE_W, STRIDE_H, ACTIVATION,
            ("dilation_d_factor", Int(1)), DILATION_W, DILATION_H,
        ],
        "CUMSUM" => &[("exclusive", Bool(false)), ("reverse", Bool(false))],
        "DEPTHWISE_CONV_2D" => &[
            PADDING, STRIDE_W, STRIDE_H, ("depth_multiplier", Int(0)), ACTIVATION, DILATION_W,
            DILATION_H,
        ],
        "DEPTH_TO_SPACE" | "SPACE_TO_DEPTH" => &[("block_size", Int(0))],
        "EMBEDDING_LOOKUP_SPARSE" => &[("combiner", Enum(&["SUM", "MEAN", "SQRTN"]))],
        "FAKE_QUANT" => &[
            ("min", Float), ("max", Float), ("num_bits", Int(0)), ("narrow_range", Bool(false)),
        ],
        "FULLY_CONNECTED" => &[
            ACTIVATION, ("weights_format", Enum(&["DEFAULT", "SHUFFLED4x16INT8"])),
            ("keep_num_dims", Bool(false)), ASYMMETRIC, UNUSED, ("quant_spec", Blob),
        ],
        "GATHER" => &[AXIS, ("batch_dims", Int(0))],
        "GELU" => &[("approximate", Bool(false))],
        "HASHTABLE" => &[
            ("table_id", Int(0)), ("key_dtype", ElementType(0)), ("value_dtype", ElementType(0)),
        ],
        "IF" => &[("then_branch", Subgraph), ("else_branch", Subgraph)],
        "LEAKY_RELU" => &[("alpha", Float)],
        "LOCAL_RESPONSE_NORMALIZATION" => &[
            ("radius", Int(0)), ("bias", Float), ("alpha", Float), ("beta", Float),
        ],
        "LSH_PROJECTION" => &[("type", Enum(&["UNKNOWN", "SPARSE", "DENSE"]))],
        "LSTM" => &[
            ACTIVATION, CELL_CLIP, PROJECTION_CLIP, ("kernel_type", Enum(&["FULL", "BASIC"])),
            ASYMMETRIC,
        ],
        "MEAN" | "SUM" | "REDUCE_PROD" | "REDUCE_MAX" | "REDUCE_MIN" | "REDUCE_ANY"
        | "REDUCE_ALL" => &[("keep_dims", Bool(false))],
        "MIRROR_PAD" => &[("mode", Enum(&["REFLECT", "SYMMETRIC"]))],
        "MULTINOMIAL" | "RANDOM_STANDARD_NORMAL" | "RANDOM_UNIFORM" => &[
            ("seed", Long), ("seed2", Long),
        ],
        "ONE_HOT" => &[AXIS],
        "PACK" => &[("values_count", Int(0)), AXIS],
        "REDUCE_WINDOW" => &[(
            "reduce_function",
            Enum(&["UNSUPPORTED", "ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY"]),
        )],
        "RESHAPE" => &[("new_shape", Ints)],
        "RESIZE_BILINEAR" => &[UNUSED, UNUSED, ALIGN_CORNERS, HALF_PIXEL_CENTERS],
        "RESIZE_NEAREST_NEIGHBOR" => &[ALIGN_CORNERS, HALF_PIXEL_CENTERS],
        "REVERSE_SEQUENCE" => &[("seq_dim", Int(0)), ("batch_dim", Int(0))],
        "RNN" => &[ACTIVATION, ASYMMETRIC],
        "SHAPE" => &[("out_type", ElementType(0))],
        "SKIP_GRAM" => &[
            ("ngram_size", Int(0)), ("max_skip_size", Int(0)), ("include_all_ngrams", Bool(false)),
        ],
        "SOFTMAX" => &[("beta", Float)],
        "SPARSE_TO_DENSE" => &[("validate_indices", Bool(false))],
        "SPLIT" | "SPLIT_V" => &[("num_splits", Int(0))],
        "SQUEEZE" => &[("squeeze_dims", Ints)],
        "STRIDED_SLICE" => &[
            ("begin_mask", Int(0)), ("end_mask", Int(0)), ("ellipsis_mask", Int(0)),
            ("new_axis_mask", Int(0)), ("shrink_axis_mask", Int(0)), ("offset", Bool(false)),
        ],
        "SVDF" => &[("rank", Int(0)), ACTIVATION, ASYMMETRIC],
        "TRANSPOSE_CONV" => &[PADDING, STRIDE_W, STRIDE_H, ACTIVATION],
        "UNIDIRECTIONAL_SEQUENCE_LSTM" => &[
            ACTIVATION, CELL_CLIP, PROJECTION_CLIP, TIME_MAJOR, ASYMMETRIC,
            ("diagonal_recurrent_tensors", Bool(false)),
        ],
        "UNIDIRECTIONAL_SEQUENCE_RNN" => &[TIME_MAJOR, ACTIVATION, ASYMMETRIC],
        "UNIQUE" => &[("idx_out_type", ElementType(2))],
        "UNPACK" => &[("num", Int(0)), AXIS],
        "VAR_HANDLE" => &[("container", String), ("shared_name", String)],
        "WHILE" | "STABLEHLO_WHILE" => &[("cond", Subgraph), ("body", Subgraph)],
        _ => operator.strip_prefix("STABLEHLO_").map_or(&[], of_stablehlo),
    }
}

/// These take StableHLO's attribute names, with the symbol of a subgraph for each region.
#[rustfmt::skip]
fn of_stablehlo(operator: &str) -> &'static [Field] {
    match operator {
        "BROADCAST_IN_DIM" => &[("broadcast_dimensions", Longs)],
        "CASE" => &[("branches", Subgraphs)],
        "COMPARE" => &[
            ("comparison_direction", Enum(&["EQ", "NE", "GE", "GT", "LE", "LT"])),
            ("compare_type", Enum(&["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"])),
        ],
        "COMPOSITE" => &[
            ("name", String), ("decomposition", Subgraph), ("composite_attributes", FlexBuffer),
            UNUSED, ("version", Int(0)),
        ],
        "CONCATENATE" => &[("dimension", Long)],
        "CONVOLUTION" => &[
            ("window_strides", Longs), ("padding", Longs), ("lhs_dilation", Longs),
            ("rhs_dilation", Longs), ("window_reversal", Bools),
            ("dimension_numbers.input_batch_dimension", Long),
            ("dimension_numbers.input_feature_dimension", Long),
            ("dimension_numbers.input_spatial_dimensions", Longs),
            ("dimension_numbers.kernel_input_feature_dimension", Long),
            ("dimension_numbers.kernel_output_feature_dimension", Long),
            ("dimension_numbers.kernel_spatial_dimensions", Longs),
            ("dimension_numbers.output_batch_dimension", Long),
            ("dimension_numbers.output_feature_dimension", Long),
            ("dimension_numbers.output_spatial_dimensions", Longs),
            ("feature_group_count", Long), ("batch_group_count", Long),
        ],
        "CUSTOM_CALL" => &[
            ("call_target_name", String), ("has_side_effect", Bool(false)),
            ("backend_config", String), ("api_version", Int(0)), ("called_computations", Subgraphs),
            ("custom_attributes", FlexBuffer),
        ],
        "DOT_GENERAL" => &[
            ("dot_dimension_numbers.lhs_batching_dimensions", Longs),
            ("dot_dimension_numbers.rhs_batching_dimensions", Longs),
            ("dot_dimension_numbers.lhs_contracting_dimensions", Longs),
            ("dot_dimension_numbers.rhs_contracting_dimensions", Longs),
        ],
        "DYNAMIC_SLICE" => &[("slice_sizes", Longs)],
        "GATHER" => &[
            ("dimension_numbers.offset_dims", Longs),
            ("dimension_numbers.collapsed_slice_dims", Longs),
            ("dimension_numbers.start_index_map", Longs),
            ("dimension_numbers.index_vector_dim", Long),
            ("slice_sizes", Longs), ("indices_are_sorted", Bool(false)),
        ],
        "IOTA" => &[("iota_dimension", Long)],
        "PAD" => &[
            ("edge_padding_low", Longs), ("edge_padding_high", Longs), ("interior_padding", Longs),
        ],
        "REDUCE" => &[("dimensions", Longs), ("body", Subgraph)],
        "REDUCE_WINDOW" => &[
            ("window_dimensions", Longs), ("window_strides", Longs), ("base_dilations", Longs),
            ("window_dilations", Longs), ("padding", Longs), ("body", Subgraph),
        ],
        "RNG_BIT_GENERATOR" => &[("rng_algorithm", Enum(&["DEFAULT", "PHILOX", "THREE_FRY"]))],
        "SCATTER" => &[
            ("indices_are_sorted", Bool(false)),
            ("scatter_dimension_numbers.update_window_dims", Longs),
            ("scatter_dimension_numbers.inserted_window_dims", Longs),
            ("scatter_dimension_numbers.scatter_dims_to_operand_dims", Longs),
            ("scatter_dimension_numbers.index_vector_dim", Long),
            ("unique_indices", Bool(false)), ("update_computation", Subgraph),
        ],
        "SLICE" => &[("start_indices", Longs), ("limit_indices", Longs), ("strides", Longs)],
        "SORT" => &[("dimension", Long), ("is_stable", Bool(false)), ("comparator", Subgraph)],
        "TRANSPOSE" => &[("permutation", Longs)],
        _ => &[],
    }
}
