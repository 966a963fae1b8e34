"""OpenCL C 1.2, which every driver has."""

from tilewright.codegen.gpu.dialect import Dialect

OPENCL_C = Dialect(
    name="OpenCL",
    preamble="#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif",
    long="long",
    long_suffix="L",
    stored_bool="unsigned char",
    float_suffix="",
    helper="static inline",
    kernel="__kernel __attribute__((reqd_work_group_size({x}, {y}, {z}))) void",
    block_index="get_group_id({number})",
    thread_index="get_local_id({number})",
    global_space="__global ",
    restrict="restrict",
    shared="__local {declaration} __attribute__((aligned(16)));",
    table="__constant",
    barrier="barrier(CLK_LOCAL_MEM_FENCE);",
    load_vector="vload{count}(0, {address})",
    make_vector="({kind})({lanes})",
    store_vector="vstore{count}({vector}, 0, {address});",
    takes_offsets=True,
    straightens_barriers=True,
)
