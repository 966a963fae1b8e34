"""CUDA C++, and the PTX instructions that it has no words for."""

from collections.abc import Iterator

from tilewright.codegen.gpu.dialect import Dialect
from tilewright.intrinsics.matrices import MATRIX_INTRINSICS
from tilewright.lower.gpu.matrices import MOST_STAGES

_IN_SHARED = '"r"((unsigned)__cvta_generic_to_shared({}))'


def _ptx(name: str, parameters: str, instruction: str, outputs: str = "", inputs: str = "") -> tuple[str, str]:
    clobbered = "" if instruction.startswith("mma") else ' : "memory"'
    statement = f'asm volatile("{instruction};"\n      : {outputs}\n      : {inputs}{clobbered});'
    return name, f"static __device__ __forceinline__ void tw_{name}({parameters}) {{\n  {statement}\n}}"


def _operands(constraint: str, name: str, count: int) -> str:
    return ", ".join(f'"{constraint}"({name}[{at}])' for at in range(count))


def _primitives() -> Iterator[tuple[str, str]]:
    for intrinsic in MATRIX_INTRINSICS:
        total, constraint = ("float", "+f") if intrinsic.total == "float32" else ("int", "+r")
        yield _ptx(
            intrinsic.identifier,
            f"{total}* totals, const unsigned* a, const unsigned* b",
            f"{intrinsic.ptx} {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}}",
            _operands(constraint, "totals", 4),
            f"{_operands('r', 'a', 4)}, {_operands('r', 'b', 2)}",
        )
    for count in (2, 4):
        for suffix, modifier in (("", ""), ("_transposed", ".trans")):
            registers = ", ".join(f"%{at}" for at in range(count))
            yield _ptx(
                f"load_{count}_matrices{suffix}",
                "unsigned* fragments, const void* row",
                f"ldmatrix.sync.aligned.m8n8.x{count}{modifier}.shared.b16 {{{registers}}}, [%{count}]",
                _operands("=r", "fragments", count),
                _IN_SHARED.format("row"),
            )
    yield _ptx(
        "copy_async",
        "void* to, const void* from, bool is_inside",
        "cp.async.cg.shared.global [%0], [%1], 16, %2",
        inputs=f'{_IN_SHARED.format("to")}, "l"(from), "r"(is_inside ? 16 : 0)',
    )
    yield _ptx("commit_copies", "", "cp.async.commit_group")
    for pending in range(MOST_STAGES - 1):
        yield _ptx(f"await_all_but_{pending}", "", f"cp.async.wait_group {pending}")


CUDA_CPP = Dialect(
    name="CUDA",
    preamble="",
    long="long long",
    long_suffix="LL",
    stored_bool="bool",
    float_suffix="f",
    helper="static __host__ __device__ __forceinline__",
    kernel='extern "C" __global__ void __launch_bounds__({threads})',
    block_index="blockIdx.{axis}",
    thread_index="threadIdx.{axis}",
    global_space="",
    restrict="__restrict__",
    shared="__shared__ __align__(16) {declaration};",
    table="static const",
    barrier="__syncthreads();",
    load_vector="*(const {kind}*){address}",
    make_vector="make_{kind}({lanes})",
    store_vector="*({kind}*){address} = {vector};",
    shuffle="__shfl_xor_sync(0xffffffff, {value}, {distance})",
    dynamic_shared="extern __shared__ __align__(128) char tw_shared[];",
    primitives=dict(_primitives()),
)
