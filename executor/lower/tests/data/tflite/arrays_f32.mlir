module attributes {tf_saved_model.semantics, tfl.description = "MLIR Converted.", tfl.metadata = {CONVERSION_METADATA = "\10\00\00\00\00\00\00\00\08\00\0E\00\08\00\04\00\08\00\00\00\10\00\00\00$\00\00\00\00\00\06\00\08\00\04\00\06\00\00\00\04\00\00\00\00\00\00\00\0C\00\18\00\14\00\10\00\0C\00\04\00\0C\00\00\00\DF\22\E0\CE\8F\86\17F\01\00\00\00\02\00\00\00\04\00\00\00\06\00\00\002.22.0\00\00", min_runtime_version = "2.13.0\00\00\00\00\00\00\00\00\00\00"}, tfl.schema_version = 3 : i32} {
  func.func @main(%arg0: tensor<3xi32> {tf_saved_model.index_path = ["x1"]}, %arg1: tensor<3x4xf32> {tf_saved_model.index_path = ["x0"]}) -> (tensor<2x4xf32> {tf_saved_model.index_path = ["output_39"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_9"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_4"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_1"]}, tensor<3x3xf32> {tf_saved_model.index_path = ["output_29"]}, tensor<4x4xf32> {tf_saved_model.index_path = ["output_28"]}, tensor<3x2xf32> {tf_saved_model.index_path = ["output_36"]}, tensor<4x6xf32> {tf_saved_model.index_path = ["output_23"]}, tensor<3x2xf32> {tf_saved_model.index_path = ["output_18"]}, tensor<3xi32> {tf_saved_model.index_path = ["output_35"]}, tensor<1x4xf32> {tf_saved_model.index_path = ["output_20"]}, tensor<3x4xi32> {tf_saved_model.index_path = ["output_42"]}, tensor<3x2xi32> {tf_saved_model.index_path = ["output_37"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_7"]}, tensor<?x4xf32> {tf_saved_model.index_path = ["output_38"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_14"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_12"]}, tensor<?xi32> {tf_saved_model.index_path = ["output_34"]}, tensor<3x4xi32> {tf_saved_model.index_path = ["output_43"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_5"]}, tensor<?xf32> {tf_saved_model.index_path = ["output_33"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_3"]}, tensor<4x3xf32> {tf_saved_model.index_path = ["output_22"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_40"]}, tensor<2x4xf32> {tf_saved_model.index_path = ["output_21"]}, tensor<3xf32> {tf_saved_model.index_path = ["output_27"]}, tensor<?x2xi64> {tf_saved_model.index_path = ["output_31"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_13"]}, tensor<1x2xf32> {tf_saved_model.index_path = ["output_25"]}, tensor<3x1xf32> {tf_saved_model.index_path = ["output_26"]}, tensor<4xi32> {tf_saved_model.index_path = ["output_17"]}, tensor<3x2xf32> {tf_saved_model.index_path = ["output_19"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_0"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_24"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_2"]}, tensor<1x4xf32> {tf_saved_model.index_path = ["output_15"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_8"]}, tensor<3x4xi1> {tf_saved_model.index_path = ["output_11"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_10"]}, tensor<4xf32> {tf_saved_model.index_path = ["output_41"]}, tensor<3xi1> {tf_saved_model.index_path = ["output_16"]}, tensor<?xi32> {tf_saved_model.index_path = ["output_32"]}, tensor<3x4x4xf32> {tf_saved_model.index_path = ["output_6"]}, tensor<3x4xf32> {tf_saved_model.index_path = ["output_30"]}) attributes {tf.entry_function = {inputs = "serving_default_x1:0,serving_default_x0:0", outputs = "PartitionedCall:33,PartitionedCall:43,PartitionedCall:34,PartitionedCall:1,PartitionedCall:22,PartitionedCall:21,PartitionedCall:30,PartitionedCall:16,PartitionedCall:10,PartitionedCall:29,PartitionedCall:13,PartitionedCall:37,PartitionedCall:31,PartitionedCall:41,PartitionedCall:32,PartitionedCall:6,PartitionedCall:4,PartitionedCall:28,PartitionedCall:38,PartitionedCall:39,PartitionedCall:27,PartitionedCall:23,PartitionedCall:15,PartitionedCall:35,PartitionedCall:14,PartitionedCall:20,PartitionedCall:25,PartitionedCall:5,PartitionedCall:18,PartitionedCall:19,PartitionedCall:9,PartitionedCall:11,PartitionedCall:0,PartitionedCall:17,PartitionedCall:12,PartitionedCall:7,PartitionedCall:42,PartitionedCall:3,PartitionedCall:2,PartitionedCall:36,PartitionedCall:8,PartitionedCall:26,PartitionedCall:40,PartitionedCall:24"}, tf_saved_model.exported_names = ["serving_default"]} {
    %0 = "tfl.abs"(%arg1) : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %1 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<f32>}> : () -> tensor<f32>
    %2 = tfl.add(%0, %1) <{fused_activation_function = "NONE"}> : (tensor<3x4xf32>, tensor<f32>) -> tensor<3x4xf32>
    %3 = "tfl.log"(%2) : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %4 = "tfl.sqrt"(%2) : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %5 = tfl.add %4, %3 {fused_activation_function = "NONE"} : tensor<3x4xf32>
    %6 = "tfl.pseudo_const"() <{value = dense<0> : tensor<2xi32>}> : () -> tensor<2xi32>
    %7 = "tfl.pseudo_const"() <{value = dense<[0, 4]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %8 = "tfl.pseudo_const"() <{value = dense<[-1, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %9 = "tfl.strided_slice"(%2, %6, %7, %8) <{begin_mask = 3 : i32, ellipsis_mask = 0 : i32, end_mask = 3 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 0 : i32}> : (tensor<3x4xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<3x4xf32>
    %10 = tfl.div %arg1, %9 {fused_activation_function = "NONE"} : tensor<3x4xf32>
    %11 = tfl.floor_div %arg1, %9 : tensor<3x4xf32>
    %12 = "tfl.floor_mod"(%arg1, %9) : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x4xf32>
    %13 = "tfl.atan2"(%arg1, %9) : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x4xf32>
    %14 = tfl.not_equal(%arg1, %9) : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x4xi1>
    %15 = "tfl.pseudo_const"() <{value = dense<[1, 4]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %16 = "tfl.pseudo_const"() <{value = dense<1> : tensor<2xi32>}> : () -> tensor<2xi32>
    %17 = "tfl.strided_slice"(%2, %6, %15, %16) <{begin_mask = 3 : i32, ellipsis_mask = 0 : i32, end_mask = 2 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 0 : i32}> : (tensor<3x4xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<1x4xf32>
    %18 = tfl.pow %2, %arg1 : tensor<3x4xf32>
    %19 = tfl.add %5, %18 {fused_activation_function = "NONE"} : tensor<3x4xf32>
    %20 = "tfl.pseudo_const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %21 = "tfl.arg_min"(%arg1, %20) : (tensor<3x4xf32>, tensor<i32>) -> tensor<4xi32>
    %22 = "tfl.bitcast"(%arg1) : (tensor<3x4xf32>) -> tensor<3x4xi32>
    %23 = "tfl.pseudo_const"() <{value = dense<77> : tensor<i32>}> : () -> tensor<i32>
    %24 = "tfl.bitwise_xor"(%22, %23) : (tensor<3x4xi32>, tensor<i32>) -> tensor<3x4xi32>
    %25 = "tfl.pseudo_const"() <{value = dense<20> : tensor<i32>}> : () -> tensor<i32>
    %26 = "tfl.right_shift"(%24, %25) : (tensor<3x4xi32>, tensor<i32>) -> tensor<3x4xi32>
    %27 = "tfl.bucketize"(%arg1) <{boundaries = [-5.000000e-01 : f32, 0.000000e+00 : f32, 5.000000e-01 : f32]}> : (tensor<3x4xf32>) -> tensor<3x4xi32>
    %28 = "tfl.pseudo_const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %29 = "tfl.cumsum"(%arg1, %28) <{exclusive = true, reverse = true}> : (tensor<3x4xf32>, tensor<i32>) -> tensor<3x4xf32>
    %30 = tfl.greater(%arg1, %1) : (tensor<3x4xf32>, tensor<f32>) -> tensor<3x4xi1>
    %31 = "tfl.reduce_any"(%30, %28) <{keep_dims = false}> : (tensor<3x4xi1>, tensor<i32>) -> tensor<3xi1>
    %32 = "tfl.pseudo_const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %33 = tfl.greater(%arg1, %32) : (tensor<3x4xf32>, tensor<f32>) -> tensor<3x4xi1>
    %34 = "tfl.select_v2"(%33, %arg1, %17) : (tensor<3x4xi1>, tensor<3x4xf32>, tensor<1x4xf32>) -> tensor<3x4xf32>
    %35 = "tfl.where"(%33) : (tensor<3x4xi1>) -> tensor<?x2xi64>
    %36 = "tfl.pseudo_const"() <{value = dense<0.699999988> : tensor<f32>}> : () -> tensor<f32>
    %37 = tfl.less_equal(%arg1, %36) : (tensor<3x4xf32>, tensor<f32>) -> tensor<3x4xi1>
    %38 = "tfl.reduce_all"(%37, %28) <{keep_dims = false}> : (tensor<3x4xi1>, tensor<i32>) -> tensor<3xi1>
    %39 = "tfl.logical_not"(%38) : (tensor<3xi1>) -> tensor<3xi1>
    %40 = tfl.logical_and %31, %39 : tensor<3xi1>
    %41 = "tfl.reduce_prod"(%arg1, %20) <{keep_dims = true}> : (tensor<3x4xf32>, tensor<i32>) -> tensor<1x4xf32>
    %42 = "tfl.pseudo_const"() <{value = dense<[0, 0, 1]> : tensor<3xi32>}> : () -> tensor<3xi32>
    %43 = "tfl.segment_sum"(%arg1, %42) : (tensor<3x4xf32>, tensor<3xi32>) -> tensor<?x4xf32>
    %44 = "tfl.pseudo_const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
    %values, %indices = "tfl.topk_v2"(%arg1, %44) : (tensor<3x4xf32>, tensor<i32>) -> (tensor<3x2xf32>, tensor<3x2xi32>)
    %45 = "tfl.pseudo_const"() <{value = dense<3.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %46 = tfl.mul(%arg1, %45) <{fused_activation_function = "NONE"}> : (tensor<3x4xf32>, tensor<f32>) -> tensor<3x4xf32>
    %47 = "tfl.ceil"(%46) : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %48 = "tfl.floor"(%46) : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %49 = "tfl.round"(%46) : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %50 = "tfl.sin"(%46) : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %51 = "tfl.cos"(%46) : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %52 = "tfl.sign"(%46) : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %53 = "tfl.matrix_diag"(%46) : (tensor<3x4xf32>) -> tensor<3x4x4xf32>
    %54 = tfl.mul %arg1, %arg1 {fused_activation_function = "NONE"} : tensor<3x4xf32>
    %55 = "tfl.add_n"(%arg1, %2, %54) : (tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x4xf32>
    %56:2 = "tfl.split"(%28, %arg1) <{num_splits = 2 : i32}> : (tensor<i32>, tensor<3x4xf32>) -> (tensor<3x2xf32>, tensor<3x2xf32>)
    %57 = "tfl.pseudo_const"() <{value = dense<[1, -1]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %58:2 = "tfl.split_v"(%arg1, %57, %20) <{num_splits = 2 : i32}> : (tensor<3x4xf32>, tensor<2xi32>, tensor<i32>) -> (tensor<1x4xf32>, tensor<2x4xf32>)
    %59 = "tfl.strided_slice"(%arg1, %6, %16, %16) <{begin_mask = 0 : i32, ellipsis_mask = 0 : i32, end_mask = 0 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 3 : i32}> : (tensor<3x4xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<f32>
    %60 = "tfl.strided_slice"(%arg1, %6, %16, %16) <{begin_mask = 2 : i32, ellipsis_mask = 0 : i32, end_mask = 0 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 1 : i32}> : (tensor<3x4xf32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<1xf32>
    %61 = "tfl.pseudo_const"() <{value = dense<[1, 0]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %62 = "tfl.transpose"(%arg1, %61) : (tensor<3x4xf32>, tensor<2xi32>) -> tensor<4x3xf32>
    %63 = "tfl.pseudo_const"() <{value = dense<[1, 2]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %64 = "tfl.tile"(%62, %63) : (tensor<4x3xf32>, tensor<2xi32>) -> tensor<4x6xf32>
    %65:3 = "tfl.unpack"(%arg1) <{axis = 0 : i32, num = 3 : i32}> : (tensor<3x4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>)
    %66 = "tfl.pack"(%65#2, %65#1, %65#0) <{axis = 1 : i32, values_count = 3 : i32}> : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4x3xf32>
    %67 = "tfl.cast"(%arg0) : (tensor<3xi32>) -> tensor<3xf32>
    %68 = "tfl.matrix_set_diag"(%arg1, %67) : (tensor<3x4xf32>, tensor<3xf32>) -> tensor<3x4xf32>
    %69 = "tfl.equal"(%arg0, %20) : (tensor<3xi32>, tensor<i32>) -> tensor<3xi1>
    %70 = tfl.logical_or %40, %69 : tensor<3xi1>
    %output, %idx = "tfl.unique"(%arg0) : (tensor<3xi32>) -> (tensor<?xi32>, tensor<3xi32>)
    %71 = tfl.add(%arg0, %28) <{fused_activation_function = "NONE"}> : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
    %72 = "tfl.reverse_sequence"(%arg1, %71) <{batch_dim = 0 : i32, seq_dim = 1 : i32}> : (tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x4xf32>
    %73 = tfl.floor_div(%arg0, %44) : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
    %74 = "tfl.unsorted_segment_max"(%arg1, %73, %44) : (tensor<3x4xf32>, tensor<3xi32>, tensor<i32>) -> tensor<2x4xf32>
    %75 = "tfl.pseudo_const"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
    %76 = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %77 = "tfl.one_hot"(%arg0, %75, %76, %32) <{axis = 0 : i32}> : (tensor<3xi32>, tensor<i32>, tensor<f32>, tensor<f32>) -> tensor<3x3xf32>
    %78 = "tfl.pack"(%arg0, %arg0) <{axis = 1 : i32, values_count = 2 : i32}> : (tensor<3xi32>, tensor<3xi32>) -> tensor<3x2xi32>
    %79 = "tfl.gather_nd"(%arg1, %78) : (tensor<3x4xf32>, tensor<3x2xi32>) -> tensor<3xf32>
    %80 = "tfl.pseudo_const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %81 = "tfl.pseudo_const"() <{value = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
    %82 = "tfl.strided_slice"(%arg0, %80, %81, %81) <{begin_mask = 0 : i32, ellipsis_mask = 0 : i32, end_mask = 0 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 1 : i32}> : (tensor<3xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<i32>
    %83 = "tfl.reshape"(%82, %81) : (tensor<i32>, tensor<1xi32>) -> tensor<1xi32>
    %84 = "tfl.fill"(%83, %59) : (tensor<1xi32>, tensor<f32>) -> tensor<?xf32>
    %85 = "tfl.strided_slice"(%arg0, %80, %81, %81) <{begin_mask = 1 : i32, ellipsis_mask = 0 : i32, end_mask = 0 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 0 : i32}> : (tensor<3xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
    %86 = "tfl.pseudo_const"() <{value = dense<4> : tensor<1xi32>}> : () -> tensor<1xi32>
    %87 = "tfl.sparse_to_dense"(%85, %86, %60, %32) : (tensor<1xi32>, tensor<1xi32>, tensor<1xf32>, tensor<f32>) -> tensor<4xf32>
    %88 = "tfl.pseudo_const"() <{value = dense<2> : tensor<1xi32>}> : () -> tensor<1xi32>
    %89 = "tfl.strided_slice"(%arg0, %81, %88, %81) <{begin_mask = 0 : i32, ellipsis_mask = 0 : i32, end_mask = 0 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 1 : i32}> : (tensor<3xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<i32>
    %90 = "tfl.pack"(%89, %28) <{axis = 0 : i32, values_count = 2 : i32}> : (tensor<i32>, tensor<i32>) -> tensor<2xi32>
    %91 = "tfl.slice"(%arg1, %90, %63) : (tensor<3x4xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<1x2xf32>
    %92 = "tfl.pseudo_const"() <{value = dense<[3, 1]> : tensor<2xi32>}> : () -> tensor<2xi32>
    %93 = "tfl.reshape"(%arg0, %92) : (tensor<3xi32>, tensor<2xi32>) -> tensor<3x1xi32>
    %94 = "tfl.strided_slice"(%93, %6, %6, %16) <{begin_mask = 3 : i32, ellipsis_mask = 0 : i32, end_mask = 3 : i32, new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 0 : i32}> : (tensor<3x1xi32>, tensor<2xi32>, tensor<2xi32>, tensor<2xi32>) -> tensor<3x1xi32>
    %95 = "tfl.gather"(%arg1, %94) <{axis = 1 : i32, batch_dims = 1 : i32}> : (tensor<3x4xf32>, tensor<3x1xi32>) -> tensor<3x1xf32>
    %96 = "tfl.pseudo_const"() <{value = dense<4> : tensor<2xi32>}> : () -> tensor<2xi32>
    %97 = "tfl.scatter_nd"(%94, %arg1, %96) : (tensor<3x1xi32>, tensor<3x4xf32>, tensor<2xi32>) -> tensor<4x4xf32>
    %98 = tfl.add %82, %44 {fused_activation_function = "NONE"} : tensor<i32>
    %99 = "tfl.range"(%20, %98, %28) : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<?xi32>
    return %74, %12, %51, %48, %77, %97, %values, %64, %56#0, %idx, %58#0, %27, %indices, %10, %43, %29, %19, %output, %26, %52, %84, %50, %66, %68, %58#1, %79, %35, %55, %91, %95, %21, %56#1, %47, %72, %49, %41, %11, %14, %13, %87, %70, %99, %53, %34 : tensor<2x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x3xf32>, tensor<4x4xf32>, tensor<3x2xf32>, tensor<4x6xf32>, tensor<3x2xf32>, tensor<3xi32>, tensor<1x4xf32>, tensor<3x4xi32>, tensor<3x2xi32>, tensor<3x4xf32>, tensor<?x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>, tensor<?xi32>, tensor<3x4xi32>, tensor<3x4xf32>, tensor<?xf32>, tensor<3x4xf32>, tensor<4x3xf32>, tensor<3x4xf32>, tensor<2x4xf32>, tensor<3xf32>, tensor<?x2xi64>, tensor<3x4xf32>, tensor<1x2xf32>, tensor<3x1xf32>, tensor<4xi32>, tensor<3x2xf32>, tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>, tensor<1x4xf32>, tensor<3x4xf32>, tensor<3x4xi1>, tensor<3x4xf32>, tensor<4xf32>, tensor<3xi1>, tensor<?xi32>, tensor<3x4x4xf32>, tensor<3x4xf32>
  }
}
