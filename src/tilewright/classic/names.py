"""The modules that old scripts import, and where each of their members comes from.

An entry is an adapter module, for all its public names; or `module:a,old=new` for some; or `module/table` for those in
a dict. A leading slash means a module of Tilewright itself. Later entries win.
"""

VERSION = "0.19.0"

RELAY_ADVICE = "build the graph from the operators in docs/classic.md, or import it with from_onnx or from_pytorch"
PASS_ADVICE = "change the loops with schedule primitives, and read them with tvm.lower"
_NNVM_ADVICE = "export the model to ONNX; tw.tasks(model) lists its tasks, and tw.tune(model) tunes them"
_FORMULA_ADVICE = "write it with te.compute"
_RPC_ADVICE = "to tune on other machines, set TILEWRIGHT_RAY; to run on another, export_library and load the file there"
_GRAPH_ADVICE = "export the model to ONNX, and use relay.frontend.from_onnx"

_PURE_TE = "abs,all,any,ceil,cos,div,erf,exp,floor,floordiv,floormod,if_then_else,indexdiv,indexmod,isnan,log,max,min"
_PURE_TE += ",max_value,min_value,power,rsqrt,sigmoid,sin,sqrt,sum,tan,tanh,trunc,truncdiv,truncmod,comm_reducer"
_SCALARS = f"/te:{_PURE_TE},pow=power,Div=div /ir.scalar:likely=convert tir"
_TE = f"""{_SCALARS} te /te:Tensor,reduce_axis,size_var,thread_axis,var
    packed:extern intrinsics:decl_tensor_intrin,decl_buffer building:create_prim_func
    /tensor:Operation,ComputeOp=Compute,PlaceholderOp=Placeholder /te.scanning:ScanOp=Scan packed:ExternOp=Extern
    /schedule:Schedule,Stage schedules:create_schedule,AutoInlineInjective=inline_injective"""
_DEVICES = "targets:Device,device,context=device,cpu,cuda,gpu=cuda,opencl,cl=opencl,rocm,vulkan,metal"
_ARRAYS = f"arrays:NDArray,array,empty,from_dlpack {_DEVICES}"
_FUNCTIONS = "packed:register_func,get_global_func /errors:TVMError=TilewrightError,InternalError=TilewrightError"
_PASSES = "passes:PassContext,Sequential"
_PARAMS = "relay.models:save_param_dict,load_param_dict"
_BUILD = "relay.building:build,create_executor relay.models:bind_params_by_name passes:build_config=PassContext"
_SIMPLIFIERS = """AlterOpLayout BackwardFoldScaleAxis CanonicalizeCast CanonicalizeOps CombineParallelBatchMatmul
    CombineParallelConv2D CombineParallelDense DeadCodeElimination DynamicToStatic EliminateCommonSubexpr FastMath
    FoldConstant FoldExplicitPadding FoldScaleAxis ForwardFoldScaleAxis FuseOps InferType Legalize RemoveUnusedFunctions
    SimplifyExpr SimplifyInference"""
_PADDING = "topi.utils:get_pad_tuple,get_pad_tuple1d=get_pad_tuple,get_pad_tuple3d=get_pad_tuple"
_NN = f"topi.nn topi.convolution topi.convolution:_conv2d_winograd_nhwc_impl topi.elementwise:add {_PADDING}"
_TOPI = "topi.elementwise topi.transform"
_RELAY = """relay.operators/tensor relay.types relay.expressions relay.expressions:RelayExpr=Expr
    relay.models:Module=IRModule,get=get_op"""
_UTILS = "topi.utils"
_BACKENDS = "generic x86 arm_cpu cuda gpu rocm mali bifrost hls intel_graphics adreno hexagon"
# Every name that begins with "schedule_" is schedule_any.
_BACKEND = f"""{_NN} topi.nn:dense_nopack=dense,dense_pack=dense,dense_small_batch=dense,dense_large_batch=dense
    schedules:schedule_any=default_schedule"""
_GRAPH_EXECUTOR = "relay.executors:GraphModule,create=create_graph_executor"
_MEASURE = """measuring:LocalBuilder,LocalRunner,RPCRunner contrib:request_remote=connect
    logs:MeasureErrorNo,MeasureResult autotvm.record:MeasureInput
    autotvm.tuners:measure_option,create_measure_batch"""
_DISPATCH = """autotvm.tasks:DispatchContext,ApplyConfig,FallbackContext
    autotvm.record:ApplyHistoryBest,ApplyGraphBest=ApplyHistoryBest"""
_TEMPLATES = "autotvm.tasks:template,get_config,create,register_topi_compute,register_topi_schedule"
_TUNERS = "autotvm.tuners:Tuner,XGBTuner,GATuner,RandomTuner,GridSearchTuner"
_CALLBACKS = "autotvm.tuners:log_to_file,progress_bar=ProgressBar"
_TESTING = "testing targets:device_enabled=enabled"
_TVMC = "tvmc tvmc:load_model=load,tune_model=tune,compile_model=compile,run_module=run"


def _under(package: str, children: str, value: str) -> dict[str, str]:
    return {f"{package}.{child}": value for child in children.split()}


MODULES = {
    # Before 0.7, what is now in te was at the top.
    "tvm": f"{_TE} {_DEVICES} {_FUNCTIONS} building:build,lower relay.models:IRModule names:__version__=VERSION",
    "tvm._ffi": _FUNCTIONS,
    "tvm._ffi.base": _FUNCTIONS,
    "tvm.error": _FUNCTIONS,
    "tvm.driver": "building:build,lower",
    "tvm.driver.build_module": "building:build,lower",
    "tvm.driver.tvmc": _TVMC,
    "tvm.ir": """relay.models:IRModule,save_json,load_json,structural_equal,assert_structural_equal tir:PrimExpr
        relay.types:TensorType,TupleType,FuncType relay.expressions:Op""",
    "tvm.ir.transform": _PASSES,
    "tvm.nd": _ARRAYS,
    "tvm.rpc": "contrib:LocalSession,connect,connect_tracker=Tracker,Server=Tracker",
    "tvm.rpc.tracker": "contrib:Tracker",
    "tvm.rpc.server": "contrib:Server=Tracker",
    "tvm.runtime": f"{_DEVICES} {_PARAMS} arrays:NDArray modules:Module,load_module targets:enabled tir:const,convert",
    "tvm.runtime.module": "modules:Module,load_module,load=load_module timing:BenchmarkResult targets:enabled",
    "tvm.runtime.ndarray": _ARRAYS,
    "tvm.runtime.vm": "relay.executors:VirtualMachine,Executable=Library",
    "tvm.support": "contrib:libinfo",
    "tvm.target": "targets:Target,TargetKind,create=Target,cuda=cuda_target,intel_graphics,mali",
    "tvm.te": _TE,
    "tvm.testing": _TESTING,
    "tvm.testing.plugin": "",
    "tvm.testing.utils": _TESTING,
    "tvm.tir": f"{_SCALARS} packed:call_packed intrinsics:decl_buffer",
    "tvm.tir.ir_builder": "ir_builder:IRBuilder,create=IRBuilder",
    "tvm.transform": _PASSES,
    "tvm.contrib": "",
    "tvm.contrib.cblas": "packed:matmul=blas_matmul",
    "tvm.contrib.cc": "archives:create_shared=link",
    "tvm.contrib.clang": "intrinsics:create_llvm",
    "tvm.contrib.dlpack": "contrib:to_pytorch_func",
    "tvm.contrib.download": "contrib:download,download_testdata",
    "tvm.contrib.graph_executor": _GRAPH_EXECUTOR,
    "tvm.contrib.graph_runtime": _GRAPH_EXECUTOR,
    "tvm.contrib.nvcc": "contrib:have_tensorcore,parse_compute_version",
    "tvm.contrib.pickle_memoize": "contrib:memoize",
    "tvm.contrib.tar": "archives:tar=link",
    "tvm.contrib.tedd": "drawing",
    "tvm.contrib.util": "contrib:TempDirectory,tempdir=TempDirectory",
    "tvm.contrib.utils": "contrib:TempDirectory,tempdir=TempDirectory",
    "tvm.topi": _TOPI,
    **_under("tvm.topi", "broadcast math reduction tensor transform", _TOPI),
    **_under("tvm.topi", _BACKENDS, _BACKEND),
    **{f"tvm.topi.nn{name}": _NN for name in ("", ".conv2d", ".pad", ".dilate")},
    **_under("tvm.topi", "util utils", _UTILS),
    **_under("tvm.topi.nn", "util utils", f"{_UTILS} {_PADDING}"),
    "tvm.topi.image": "topi.image",
    "tvm.topi.vision": "topi.vision",
    **_under("tvm.topi.vision", "rcnn ssd nms", "topi.vision"),
    "tvm.topi.sparse": "topi.testing:random_bsr_matrix",
    "tvm.topi.tag": "topi.utils:ELEMWISE,BROADCAST,INJECTIVE,COMM_REDUCE,COMM_REDUCE_IDX,is_broadcast,is_injective",
    "tvm.topi.testing": "topi.testing",
    "tvm.autotvm": f"""{_MEASURE} {_TEMPLATES} {_DISPATCH} autotvm.tasks:GLOBAL_SCOPE
        autotvm.space:ConfigSpace,ConfigEntity
        autotvm.record:apply_history_best=ApplyHistoryBest,apply_graph_best=ApplyHistoryBest""",
    "tvm.autotvm.callback": _CALLBACKS,
    "tvm.autotvm.graph_tuner": "autotvm.record:DPTuner=GraphTuner,PBQPTuner=GraphTuner",
    "tvm.autotvm.measure": _MEASURE,
    "tvm.autotvm.record": f"""{_MEASURE} {_DISPATCH}
        autotvm.record:encode,decode,load_from_file,pick_best,measure_str_key""",
    "tvm.autotvm.task": f"autotvm.space autotvm.tasks {_DISPATCH} nnvm:extract_from_graph",
    "tvm.autotvm.tuner": _TUNERS,
    "tvm.autotvm.tuner.callback": _CALLBACKS,
    "tvm.autotvm.utils": _UTILS,
    "tvm.auto_scheduler": """auto_scheduler.workloads auto_scheduler.records auto_scheduler.search
        auto_scheduler.records:load_best=load_best_record measuring:LocalBuilder
        auto_scheduler.search:PythonBasedMeasureCallback=MeasureCallback
        logs:MeasureErrorNo,MeasureResult topi.utils:get_const_int,get_const_tuple contrib:request_remote=connect""",
    "tvm.relay": f"{_RELAY} {_BUILD} {_PARAMS} tir:Any",
    "tvm.relay.analysis": "relay.expressions:free_vars,post_order_visit",
    **{f"tvm.relay.{op}{name}": f"relay.operators/{name}" for op in ("", "op.") for name in ("nn", "image", "vision")},
    **_under("tvm.relay", "expr ty function op", f"{_RELAY} tir:Any"),
    "tvm.relay.build_module": _BUILD,
    "tvm.relay.frontend": "relay.models:from_onnx,from_pytorch",
    "tvm.relay.frontend.pytorch_utils": " ".join(
        f"relay.models:rewrite_{name}=checked"  # These only made Relay's form of a detector faster.
        for name in ("nms_to_batched_nms", "batched_nms_with_max_out_size", "scatter_to_gather")
    ),
    "tvm.relay.testing": "relay.testing:run_infer_type,run_opt_pass,create_workload",
    "tvm.relay.testing.init": "relay.testing:create_workload",
    "tvm.relay.testing.layers": "relay.testing:conv2d,conv2d_transpose,dense_add_bias,batch_norm_infer",
    **{
        f"{package}.testing.{name}": f"relay.workloads:get_workload={name}"
        for package in ("tvm.relay", "nnvm")
        for name in ("resnet", "mobilenet", "mlp", "vgg", "squeezenet", "inception_v3")
    },
    "tvm.relay.transform": f"""{_PASSES} passes:build_config=PassContext relay.models:ConvertLayout,function_pass
        relay.models:{",".join(f"{name}=built_in_pass" for name in _SIMPLIFIERS.split())}""",
    "tvm.relay.vm": "relay.building:compile=build",
    "nnvm": "",
    "nnvm.compiler": f"nnvm:build,build_config {_PARAMS}",
    "nnvm.frontend": "relay.models:from_onnx",
    **_under("nnvm", "sym symbol", "nnvm/symbols"),
    "nnvm.testing": "",
    **_under("nnvm.testing", "utils init", "nnvm:create_workload"),
}

ALSO_FUNCTIONS = {"tvm.topi.nn.conv2d", "tvm.topi.nn.pad", "tvm.topi.nn.dilate"}

ALIASES = {
    "topi": "tvm.topi",
    "tvm.ndarray": "tvm.nd",
    "tvm.module": "tvm.runtime.module",
    "tvm.relay.backend.vm": "tvm.relay.vm",
}

# Under each of these, any name that is not a member can be imported, and fails with this advice when it is used.
OUT_OF_SCOPE = {
    "nnvm": _NNVM_ADVICE,
    "tvm.relay": RELAY_ADVICE,
    "tvm.relay.frontend": _GRAPH_ADVICE,
    "tvm.relay.testing": "the workloads are resnet, mobilenet, mlp, vgg, squeezenet and inception_v3",
    "tvm.relay.transform": "tw.compile simplifies and fuses by its opt_level; make other changes to the ONNX model",
    **_under("tvm", "relax parser ir", RELAY_ADVICE),
    **_under("tvm", "script te.hybrid hybrid", "write the formula with te.compute"),
    **_under("tvm", "te tir expr arith", "write formulas with te, and schedule them"),
    **_under("tvm", "tir.transform tir.stmt_functor transform instrument", PASS_ADVICE),
    **_under("tvm", "tir.call_extern tir.call_pure_extern", "call Python with te.extern and call_packed"),
    **_under("tvm", "rpc exec contrib.ndk micro", _RPC_ADVICE),
    "tvm.autotvm": "see the table of what is supported in docs/classic.md",
    **_under("tvm", "auto_scheduler meta_schedule", "tune with auto_scheduler.SearchTask, or a template"),
    "tvm.auto_scheduler.PreloadCustomSketchRule": "leave the rule out, or write the schedule as an autotvm.template",
    "tvm.driver.tvmc": "use tvmc.load, tune, compile and run",
    "tvm.target": 'use tvm.target.Target with "llvm", "cuda" or "opencl"',
    "tvm.runtime": "see the table of what is supported in docs/classic.md",
    "tvm.testing": "use numpy.testing",
    "tvm.contrib.debugger": "`tilewright profile` times each kernel",
    "tvm.contrib.nvcc": "take the CUDA source from imported_modules[0].get_source()",
    "tvm.contrib.cc": "use export_library",
    "tvm.contrib.sparse": "pass the CSR arrays as plain tensors, as topi.nn.sparse_dense takes them",
    **_under("tvm.contrib", "cblas cublas cudnn mkl mkldnn dnnl nnpack random thrust", _FORMULA_ADVICE),
    **_under("tvm.contrib", "mxnet target cutlass torch", _GRAPH_ADVICE),
    **_under("tvm.topi", f"nn sparse image vision {_BACKENDS}", _FORMULA_ADVICE),
    **_under("tvm.topi", "unique sequence_mask", _FORMULA_ADVICE),
    **_under("tvm.topi", "unravel_index sparse_to_dense reverse_sequence strided_set sliding_window", _FORMULA_ADVICE),
    **_under("tvm", "topi.testing topi.utils", "write it with NumPy"),
}
