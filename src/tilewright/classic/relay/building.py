"""`relay.build`, and the tasks that it would build."""

import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import tilewright as tw
from tilewright.classic import logs
from tilewright.classic.relay.executors import Library, VirtualMachine
from tilewright.classic.relay.expressions import Function, as_expr, bind
from tilewright.classic.relay.models import IRModule, checked, source_and_options
from tilewright.classic.targets import Target, target_or_current
from tilewright.driver.ignored import warn_ignored
from tilewright.driver.plan import plan_for
from tilewright.search.records import RecordStore
from tilewright.search.task import Task

_ONNX_OPERATORS = {
    **{f"nn.conv{rank}d": ("Conv", "ConvInteger", "QLinearConv") for rank in (1, 2, 3)},
    **{f"nn.conv{rank}d_transpose": ("ConvTranspose",) for rank in (1, 2, 3)},
    **dict.fromkeys(("nn.dense", "nn.matmul", "nn.batch_matmul"), ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul")),
}


def build(
    ir_mod: Any = None,
    target: Any = None,
    target_host: Any = None,
    params: Mapping[str, Any] | None = None,
    mod_name: str = "default",
    *,
    mod: Any = None,
    executor: Any = None,
    runtime: Any = None,
) -> Library:
    """Compiles a module, with the records of the `apply_history_best` and `ApplyHistoryBest` blocks around the call."""
    warn_ignored("relay.build", "every executor runs the one library", executor=executor, runtime=runtime)
    target = target_or_current(target, target_host)
    with tempfile.TemporaryDirectory() as folder:
        records = Path(folder, "records.jsonl")
        RecordStore(records).add(*logs.records_in_force())
        source, options = source_and_options(mod if ir_mod is None else ir_mod, params, target)
        return Library(tw.compile(source, **options.keywords, records=records), mod_name)


class _Evaluator:
    def __init__(self, mod: Any, target: Any, params: Any, device: Any) -> None:
        self._machine_for = lambda main: VirtualMachine(build(main, target, params=params), device)
        self._machine = self._machine_for(mod) if mod and checked(mod).model.graph.output else None

    def evaluate(self, expr: Any = None, binds: Mapping[Any, Any] | None = None) -> Any:
        """A function to call; or, for an expression that is not a function, its value."""
        if expr is None and self._machine:
            return self._machine.run
        if isinstance(expr, IRModule | Function | None):
            return self._machine_for(expr).run
        return self._machine_for(Function([], bind(as_expr(expr), binds or {}))).run()


def create_executor(
    kind: str = "debug",
    mod: Any = None,
    device: Any = None,
    target: Any = "llvm",
    params: Any = None,
    *,
    ctx: Any = None,
) -> _Evaluator:
    del kind  # All kinds give the same results.
    return _Evaluator(mod, target, params, device or ctx)


def model_tasks(
    mod: IRModule, params: Any, target: Target, ops: Collection[str] | None = None, simple_too: bool = False
) -> list[Task]:
    plan = plan_for(*source_and_options(mod, params, target))
    wanted = {name for op in ops or () for name in _ONNX_OPERATORS.get(op, ())}
    chosen = {
        use.task
        for region, use in plan.uses.items()
        if ops is None or any(node.op in wanted for node in region.operators)
    }
    return [task for task in plan.tasks if task in chosen and (task.tunable or simple_too)]
