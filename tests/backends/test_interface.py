"""Only a back end knows what kind its target is, and no emitter passes over what it does not know."""

import ast
import re
from pathlib import Path

import pytest
from support.models import parse

import tilewright as tw
from tilewright.backends import backend_of
from tilewright.errors import CompileError, UsageError
from tilewright.ir.expr import Buffer, Const, Expr, Op, Var
from tilewright.ir.stmt import Barrier, Call, For, Function, Launch, Shuffle, Stmt, Store, block
from tilewright.target import parse_target
from tilewright.target.parse import KINDS

SOURCE = Path(tw.__file__).parent
BACK_ENDS = tuple(
    f"{layer}/{kind}"
    for layer in ("backends", "autoschedule", "lower", "codegen", "runtime")
    for kind in ("cpu", "gpu", "cuda", "opencl")
)
# Descriptions of targets and programs, and the translation of the names that classic scripts have for devices.
DESCRIPTIONS = ("target/", "runtime/program.py", "classic/targets.py", "classic/auto_scheduler/search.py")
NAMES = {*KINDS, "cpu", "gpu"}
CLASSES = re.compile(r"(Cpu|Gpu|Cuda|OpenCl|Device)(Target|Backend|Executable|Source|Runner)")


def questions(code):
    """The expressions that ask what kind a target is."""
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Attribute(owner, "gpu", ast.Load()) if "target" in ast.unparse(owner).lower():
                yield ast.unparse(node)
            case ast.Attribute(owner, "device") if "program" in ast.unparse(owner).lower():
                yield ast.unparse(node)
            case ast.Name(name) | ast.Attribute(_, name) if re.fullmatch(r"_?(is|on|has|for)_(cpu|gpu|cuda)", name):
                yield name
            case ast.Call(ast.Name("isinstance" | "issubclass"), [_, kind]) if CLASSES.search(ast.unparse(kind)):
                yield ast.unparse(node)
            case ast.Compare() if re.search(r"\.(kind|runtime|language)\b", ast.unparse(node)):
                if any(isinstance(part, ast.Constant) and part.value in NAMES for part in ast.walk(node)):
                    yield ast.unparse(node)


@pytest.mark.parametrize(
    "code",
    [
        "a if plan.options.target.gpu else b",
        "bool(executable.program.device)",
        "isinstance(target, GpuTarget | int)",
        "target.is_gpu",
        "target.kind == 'cuda'",
        "program.runtime not in ('cpu',)",
    ],
)
def test_each_way_of_asking_is_found(code):
    assert len(list(questions(code))) == 1


def test_nothing_outside_a_back_end_asks_what_kind_a_target_is():
    files = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    outside = {name: path for name, path in files.items() if not name.startswith(BACK_ENDS + DESCRIPTIONS)}
    assert "driver/compile.py" in outside
    assert [f"{name}: {asked}" for name, path in outside.items() for asked in questions(path.read_text())] == []


@pytest.mark.parametrize("kind", ["llvm", "cuda"])
def test_neither_a_back_end_nor_its_target_has_a_flag_to_ask_by(kind):
    target = parse_target(kind)
    for owner in (target, backend_of(target)):
        assert [name for name in dir(owner) if name[0] != "_" and isinstance(getattr(owner, name), bool)] == []


class Novel(Stmt):
    pass


class Strange(Expr):
    pass


OUT = Buffer("out", [1], "float32")
ONE = Const.make(1.0, "float32")


def storing(value):
    return Store(OUT, (Const.make(0),), value)


def emitted(kind, body):
    target = parse_target(kind)
    return backend_of(target).emit(Function("kernel", (OUT,), (), body), target).listing


EMITTERS = {
    "LLVM": lambda body: emitted("llvm", body),
    "CUDA kernel": lambda body: emitted("cuda", Launch("launch", {}, body)),
    "CUDA host": lambda body: emitted("cuda", body),
    "printer": repr,
}


@pytest.mark.parametrize("emitter", EMITTERS)
def test_an_unknown_statement_or_expression_is_an_error(emitter):
    emit = EMITTERS[emitter]
    assert emit(storing(ONE)) != emit(block([]))
    with pytest.raises(CompileError, match="no code for a node of type Novel"):
        emit(block([storing(ONE), Novel()]))
    with pytest.raises(CompileError, match="no code for a node of type Strange"):
        emit(storing(Strange("float32", (ONE,))))


@pytest.mark.parametrize("emitter", ["LLVM", "CUDA kernel", "CUDA host"])
@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
def test_an_unknown_operation_is_an_error(emitter, dtype):
    one = Const.make(1, dtype)
    with pytest.raises(CompileError, match="no code for the operation 'hypot'"):
        EMITTERS[emitter](storing(Op.make("hypot", dtype, (one, one)).astype("float32")))


@pytest.mark.parametrize(
    ("emitter", "stmt"),
    [
        ("LLVM", Barrier()),
        ("LLVM", Shuffle(Var("other", dtype="float32"), ONE, 1)),
        ("LLVM", For(Var("i", 4), "threadIdx.x", storing(ONE))),
        ("LLVM", Launch("launch", {}, storing(ONE))),
        ("CUDA kernel", Call("tw_copy", ())),
        ("CUDA host", Barrier()),
        ("CUDA host", Shuffle(Var("other", dtype="float32"), ONE, 1)),
        ("CUDA host", Call("elsewhere", ())),
    ],
)
def test_a_statement_of_another_processor_is_an_error(emitter, stmt):
    with pytest.raises(CompileError, match=f"no code for a node of type {type(stmt).__name__}"):
        EMITTERS[emitter](block([stmt]))


def test_the_targets_of_one_model_share_a_back_end():
    model = parse("(float[2] x) => (y) { y = Neg(x) }")
    with pytest.raises(UsageError, match="one kind of target, not llvm and cuda"):
        tw.compile(model, target=["llvm", "cuda"])
    with pytest.raises(UsageError, match="loading could not choose"):
        tw.compile(model, target=["cuda -arch=sm_80", "cuda -arch=sm_90"])
