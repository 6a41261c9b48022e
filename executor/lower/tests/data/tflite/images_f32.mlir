module attributes {tf_saved_model.semantics, tfl.description = "MLIR Converted.", tfl.metadata = {CONVERSION_METADATA = "\10\00\00\00\00\00\00\00\08\00\0E\00\08\00\04\00\08\00\00\00\10\00\00\00$\00\00\00\00\00\06\00\08\00\04\00\06\00\00\00\04\00\00\00\00\00\00\00\0C\00\18\00\14\00\10\00\0C\00\04\00\0C\00\00\00\BE\0F\F7\B2.P\E7\9B\01\00\00\00\02\00\00\00\04\00\00\00\06\00\00\002.22.0\00\00", min_runtime_version = "2.3.0\00\00\00\00\00\00\00\00\00\00\00"}, tfl.schema_version = 3 : i32} {
  func.func @main(%arg0: tensor<1x4x4x2xf32> {tf_saved_model.index_path = ["x0"]}) -> (tensor<1x3x3x2xf32> {tf_saved_model.index_path = ["output_9"]}, tensor<1x5x3x2xf32> {tf_saved_model.index_path = ["output_4"]}, tensor<1x4x2x2xf32> {tf_saved_model.index_path = ["output_1"]}, tensor<1x4x4x2xf32> {tf_saved_model.index_path = ["output_7"]}, tensor<1x6x4x2xf32> {tf_saved_model.index_path = ["output_12"]}, tensor<1x2x6x2xf32> {tf_saved_model.index_path = ["output_5"]}, tensor<1x3x5x2xf32> {tf_saved_model.index_path = ["output_3"]}, tensor<1x2x2x2xf32> {tf_saved_model.index_path = ["output_0"]}, tensor<1x2xf32> {tf_saved_model.index_path = ["output_2"]}, tensor<4x3x3x2xf32> {tf_saved_model.index_path = ["output_8"]}, tensor<1x5x4x2xf32> {tf_saved_model.index_path = ["output_11"]}, tensor<1x5x5x2xf32> {tf_saved_model.index_path = ["output_10"]}, tensor<1x2x2x8xf32> {tf_saved_model.index_path = ["output_6"]}) attributes {tf.entry_function = {inputs = "serving_default_x0:0", outputs = "PartitionedCall:12,PartitionedCall:7,PartitionedCall:1,PartitionedCall:10,PartitionedCall:4,PartitionedCall:8,PartitionedCall:6,PartitionedCall:0,PartitionedCall:5,PartitionedCall:11,PartitionedCall:3,PartitionedCall:2,PartitionedCall:9"}, tf_saved_model.exported_names = ["serving_default"]} {
    %0 = "tfl.average_pool_2d"(%arg0) <{filter_height = 2 : i32, filter_width = 3 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 2 : i32}> : (tensor<1x4x4x2xf32>) -> tensor<1x4x2x2xf32>
    %1 = "tfl.max_pool_2d"(%arg0) <{filter_height = 3 : i32, filter_width = 3 : i32, fused_activation_function = "NONE", padding = "SAME", stride_h = 2 : i32, stride_w = 2 : i32}> : (tensor<1x4x4x2xf32>) -> tensor<1x2x2x2xf32>
    %2 = "tfl.pseudo_const"() <{value = dense<[1, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %3 = "tfl.mean"(%arg0, %2) <{keep_dims = false}> : (tensor<1x4x4x2xf32>, tensor<2xi32>) -> tensor<1x2xf32>
    %4 = "tfl.pseudo_const"() <{value = dense<[[0, 0], [0, 2], [0, 0], [0, 0]]> : tensor<4x2xi32>}> : () -> tensor<4x2xi32>
    %5 = "tfl.mirror_pad"(%arg0, %4) <{mode = #tfl<mirror_pad_attr REFLECT>}> : (tensor<1x4x4x2xf32>, tensor<4x2xi32>) -> tensor<1x6x4x2xf32>
    %6 = "tfl.pseudo_const"() <{value = dense<[[0, 0], [1, 0], [0, 1], [0, 0]]> : tensor<4x2xi32>}> : () -> tensor<4x2xi32>
    %7 = "tfl.pad"(%arg0, %6) : (tensor<1x4x4x2xf32>, tensor<4x2xi32>) -> tensor<1x5x5x2xf32>
    %8 = "tfl.pseudo_const"() <{value = dense<[[0, 0], [0, 1], [0, 0], [0, 0]]> : tensor<4x2xi32>}> : () -> tensor<4x2xi32>
    %9 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<f32>}> : () -> tensor<f32>
    %10 = "tfl.padv2"(%arg0, %8, %9) : (tensor<1x4x4x2xf32>, tensor<4x2xi32>, tensor<f32>) -> tensor<1x5x4x2xf32>
    %11 = "tfl.pseudo_const"() <{value = dense<[1, 2, 2, 8]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %12 = "tfl.reshape"(%arg0, %11) : (tensor<1x4x4x2xf32>, tensor<4xi32>) -> tensor<1x2x2x8xf32>
    %13 = "tfl.depth_to_space"(%12) <{block_size = 2 : i32}> : (tensor<1x2x2x8xf32>) -> tensor<1x4x4x2xf32>
    %14 = "tfl.pseudo_const"() <{value = dense<[4, 2, 2, 2]> : tensor<4xi32>}> : () -> tensor<4xi32>
    %15 = "tfl.reshape"(%arg0, %14) : (tensor<1x4x4x2xf32>, tensor<4xi32>) -> tensor<4x2x2x2xf32>
    %16 = "tfl.pseudo_const"() <{value = dense<2> : tensor<2xi32>}> : () -> tensor<2xi32>
    %17 = "tfl.pseudo_const"() <{value = dense<[[0, 1], [1, 0]]> : tensor<2x2xi32>}> : () -> tensor<2x2xi32>
    %18 = "tfl.batch_to_space_nd"(%15, %16, %17) : (tensor<4x2x2x2xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<1x3x3x2xf32>
    %19 = "tfl.pseudo_const"() <{value = dense<[2, 6]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %20 = "tfl.resize_bilinear"(%arg0, %19) <{align_corners = true, half_pixel_centers = false}> : (tensor<1x4x4x2xf32>, tensor<2xi32>) -> tensor<1x2x6x2xf32>
    %21 = "tfl.pseudo_const"() <{value = dense<[[1, 1], [0, 2]]> : tensor<2x2xi32>}> : () -> tensor<2x2xi32>
    %22 = "tfl.space_to_batch_nd"(%arg0, %16, %21) : (tensor<1x4x4x2xf32>, tensor<2xi32>, tensor<2x2xi32>) -> tensor<4x3x3x2xf32>
    %23 = "tfl.space_to_depth"(%arg0) <{block_size = 2 : i32}> : (tensor<1x4x4x2xf32>) -> tensor<1x2x2x8xf32>
    %24 = "tfl.pseudo_const"() <{value = dense<[3, 5]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %25 = "tfl.resize_bilinear"(%arg0, %24) <{align_corners = false, half_pixel_centers = true}> : (tensor<1x4x4x2xf32>, tensor<2xi32>) -> tensor<1x3x5x2xf32>
    %26 = "tfl.pseudo_const"() <{value = dense<[5, 3]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %27 = "tfl.resize_nearest_neighbor"(%arg0, %26) <{align_corners = false, half_pixel_centers = true}> : (tensor<1x4x4x2xf32>, tensor<2xi32>) -> tensor<1x5x3x2xf32>
    return %18, %27, %0, %13, %5, %20, %25, %1, %3, %22, %10, %7, %23 : tensor<1x3x3x2xf32>, tensor<1x5x3x2xf32>, tensor<1x4x2x2xf32>, tensor<1x4x4x2xf32>, tensor<1x6x4x2xf32>, tensor<1x2x6x2xf32>, tensor<1x3x5x2xf32>, tensor<1x2x2x2xf32>, tensor<1x2xf32>, tensor<4x3x3x2xf32>, tensor<1x5x4x2xf32>, tensor<1x5x5x2xf32>, tensor<1x2x2x8xf32>
  }
}
