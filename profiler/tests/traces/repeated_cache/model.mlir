module @jit_step attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<1x64x2x16xf32> {tf.aliasing_output = 1 : i32}, %arg1: tensor<1x1x2x16xf32>, %arg2: tensor<1x1x4x16xf32>, %arg3: tensor<i32>) -> (tensor<1x4x1x64xf32> {jax.result_info = "result[0]"}, tensor<1x64x2x16xf32> {jax.result_info = "result[1]"}) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.compare LT, %arg3, %c, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_0 = stablehlo.constant dense<64> : tensor<i32>
    %1 = stablehlo.add %arg3, %c_0 : tensor<i32>
    %2 = stablehlo.select %0, %1, %arg3 : tensor<i1>, tensor<i32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %c_3 = stablehlo.constant dense<0> : tensor<i32>
    %3 = stablehlo.dynamic_update_slice %arg0, %arg1, %c_1, %2, %c_2, %c_3 : (tensor<1x64x2x16xf32>, tensor<1x1x2x16xf32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x64x2x16xf32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1, 2, 4] : (tensor<1x64x2x16xf32>) -> tensor<1x64x2x2x16xf32>
    %5 = stablehlo.reshape %4 : (tensor<1x64x2x2x16xf32>) -> tensor<1x64x4x16xf32>
    %6 = stablehlo.dot_general %arg2, %5, batching_dims = [0, 2] x [0, 2], contracting_dims = [3] x [3], precision = [DEFAULT, DEFAULT] : (tensor<1x1x4x16xf32>, tensor<1x64x4x16xf32>) -> tensor<1x4x1x64xf32>
    return %6, %3 : tensor<1x4x1x64xf32>, tensor<1x64x2x16xf32>
  }
}
