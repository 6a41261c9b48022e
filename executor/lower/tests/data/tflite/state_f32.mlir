module attributes {tf_saved_model.semantics, tfl.description = "MLIR Converted.", tfl.metadata = {CONVERSION_METADATA = "\10\00\00\00\00\00\00\00\08\00\0E\00\08\00\04\00\08\00\00\00\10\00\00\00$\00\00\00\00\00\06\00\08\00\04\00\06\00\00\00\04\00\00\00\00\00\00\00\0C\00\18\00\14\00\10\00\0C\00\04\00\0C\00\00\00\AA\1D\90\DBpN,\E6\01\00\00\00\02\00\00\00\04\00\00\00\06\00\00\002.22.0\00\00", min_runtime_version = "2.6.0\00\00\00\00\00\00\00\00\00\00\00"}, tfl.schema_version = 3 : i32} {
  func.func @main(%arg0: tensor<3x!tf_type.string> {tf_saved_model.index_path = ["x1"]}, %arg1: tensor<3xf32> {tf_saved_model.index_path = ["x0"]}) -> (tensor<*xi64> {tf_saved_model.index_path = ["output_1"]}, tensor<3xf32> {tf_saved_model.index_path = ["output_0"]}, tensor<i64> {tf_saved_model.index_path = ["output_2"]}) attributes {tf.entry_function = {inputs = "serving_default_x1:0,serving_default_x0:0", outputs = "StatefulPartitionedCall:1,StatefulPartitionedCall:0,StatefulPartitionedCall:2"}, tf_saved_model.exported_names = ["serving_default"]} {
    "tfl.call_once"() <{session_init_function = "NoOp"}> : () -> ()
    %0 = "tfl.var_handle"() <{container = "", shared_name = "Variable"}> : () -> tensor<!tf_type.resource>
    %1 = "tfl.hashtable"() <{key_dtype = !tf_type.string, table_id = 1445377834 : i32, value_dtype = i64}> : () -> tensor<1x!tf_type.resource>
    %2 = "tfl.read_variable"(%0) : (tensor<!tf_type.resource>) -> tensor<3xf32>
    %3 = tfl.add %2, %arg1 {fused_activation_function = "NONE"} : tensor<3xf32>
    "tfl.assign_variable"(%0, %3) : (tensor<!tf_type.resource>, tensor<3xf32>) -> ()
    %4 = "tfl.read_variable"(%0) : (tensor<!tf_type.resource>) -> tensor<3xf32>
    %5 = "tfl.pseudo_const"() <{value = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %6 = "tfl.sum"(%4, %5) <{keep_dims = false}> : (tensor<3xf32>, tensor<1xi32>) -> tensor<f32>
    %7 = "tfl.pseudo_const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %8 = tfl.greater(%6, %7) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %9 = "tf.If"(%8, %0) <{else_branch = @cond_false_15560, is_stateless = false, then_branch = @cond_true_15550}> : (tensor<i1>, tensor<!tf_type.resource>) -> tensor<3xf32>
    %10 = "tfl.pseudo_const"() <{value = dense<-1> : tensor<i64>}> : () -> tensor<i64>
    %11 = "tfl.hashtable_find"(%1, %arg0, %10) : (tensor<1x!tf_type.resource>, tensor<3x!tf_type.string>, tensor<i64>) -> tensor<*xi64>
    %12 = "tfl.hashtable_size"(%1) : (tensor<1x!tf_type.resource>) -> tensor<i64>
    return %11, %9, %12 : tensor<*xi64>, tensor<3xf32>, tensor<i64>
  }
  func.func private @NoOp() {
    %0 = "tfl.var_handle"() <{container = "", shared_name = "Variable"}> : () -> tensor<!tf_type.resource>
    %1 = "tfl.pseudo_const"() <{value = dense<[2.739000e-01, -4.604000e-01, -0.918099999]> : tensor<3xf32>}> : () -> tensor<3xf32>
    "tfl.assign_variable"(%0, %1) : (tensor<!tf_type.resource>, tensor<3xf32>) -> ()
    %2 = "tfl.hashtable"() <{key_dtype = !tf_type.string, table_id = 1445377834 : i32, value_dtype = i64}> : () -> tensor<1x!tf_type.resource>
    %3 = "tfl.pseudo_const"() <{value = dense<["a", "bc"]> : tensor<2x!tf_type.string>}> : () -> tensor<2x!tf_type.string>
    %4 = "tfl.pseudo_const"() <{value = dense<[4, 7]> : tensor<2xi64>}> : () -> tensor<2xi64>
    "tfl.hashtable_import"(%2, %3, %4) : (tensor<1x!tf_type.resource>, tensor<2x!tf_type.string>, tensor<2xi64>) -> ()
    return
  }
  func.func private @cond_false_15560(%arg0: tensor<!tf_type.resource>) -> tensor<3xf32> {
    %0 = "tfl.read_variable"(%arg0) : (tensor<!tf_type.resource>) -> tensor<3xf32>
    %1 = "tfl.exp"(%0) : (tensor<3xf32>) -> tensor<3xf32>
    return %1 : tensor<3xf32>
  }
  func.func private @cond_true_15550(%arg0: tensor<!tf_type.resource>) -> tensor<3xf32> {
    %0 = "tfl.read_variable"(%arg0) : (tensor<!tf_type.resource>) -> tensor<3xf32>
    %1 = "tfl.pseudo_const"() <{value = dense<2.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %2 = tfl.mul(%0, %1) <{fused_activation_function = "NONE"}> : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
    return %2 : tensor<3xf32>
  }
}
