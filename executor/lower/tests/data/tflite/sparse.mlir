module attributes {tfl.schema_version = 3 : i32} {
  func.func @main() -> (tensor<3x4xf32>, tensor<3x4xf32>) attributes {tf.entry_function = {outputs = "t1,t4"}} {
    %0 = "tfl.pseudo_sparse_const"() <{compressed_data = dense<[2.739000e-01, -4.604000e-01, -0.918099999]> : tensor<3xf32>, s_param = #tfl.sparsity_parameter<traversal_order = [0, 1], block_map = [], dim_metadata = <format = DENSE, dense_size = 3, segments = [], indices = []>, <format = SPARSE_CSR, dense_size = 0, segments = [0, 2, 2, 3], indices = [0, 3, 1]>>, value = dense<0.000000e+00> : tensor<3x4xf32>}> : () -> tensor<3x4xf32>
    %1 = "tfl.densify"(%0) : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %2 = "tfl.pseudo_sparse_qconst"() <{compressed_data = dense<[-99, 112, -62]> : tensor<3xi8>, qtype = tensor<3x4x!quant.uniform<i8<-127:127>:f32, 5.000000e-01>>, s_param = #tfl.sparsity_parameter<traversal_order = [0, 1], block_map = [], dim_metadata = <format = DENSE, dense_size = 3, segments = [], indices = []>, <format = SPARSE_CSR, dense_size = 0, segments = [0, 2, 2, 3], indices = [0, 3, 1]>>, value = dense<0> : tensor<3x4xi8>}> : () -> tensor<3x4x!quant.uniform<i8<-127:127>:f32, 5.000000e-01>>
    %3 = "tfl.densify"(%2) : (tensor<3x4x!quant.uniform<i8<-127:127>:f32, 5.000000e-01>>) -> tensor<3x4x!quant.uniform<i8:f32, 5.000000e-01>>
    %4 = "tfl.dequantize"(%3) : (tensor<3x4x!quant.uniform<i8:f32, 5.000000e-01>>) -> tensor<3x4xf32>
    return %1, %4 : tensor<3x4xf32>, tensor<3x4xf32>
  }
}
