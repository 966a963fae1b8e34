"""Writes stages for a GPU, where bound loops are the indices of a launch and threads work together."""

import functools
from collections.abc import Mapping, Sequence

from tilewright.ir.expr import Expr
from tilewright.ir.stmt import Producer, Stmt, branch
from tilewright.lower.folds import build_fold
from tilewright.lower.gpu.allreduce import across_threads
from tilewright.lower.gpu.launches import enclose, is_storing_thread
from tilewright.lower.gpu.matrices import on_tensor_cores
from tilewright.lower.gpu.operands import cache_operands
from tilewright.lower.gpu.procedures import as_launches
from tilewright.lower.loops import NestWriter
from tilewright.lower.nesting import Decorator
from tilewright.lower.reduction import build_reduction
from tilewright.lower.tree import Loop, Nest
from tilewright.target import Target
from tilewright.target.gpus import Gpu


class LaunchWriter(NestWriter):
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu

    def procedure(self, name: str, body: Stmt) -> Stmt:
        return as_launches(name, body, self.gpu) or Producer(super().procedure(name, body))

    def hints(self, nest: Nest, target: Target) -> Mapping[Loop, Sequence[Stmt]]:
        return {}

    def nest(self, nest: Nest, decorate: Decorator) -> Stmt:
        return enclose(nest, super().nest(nest, decorate), self.gpu)

    def reduction(self, nest: Nest, decorate: Decorator) -> Stmt:
        def finish(partials: Sequence[Expr]) -> Stmt:
            return across_threads(nest, self.gpu, partials, lambda totals: self.stores(nest, totals))

        if nest.stage.matrix_product:
            return on_tensor_cores(nest, self.gpu, functools.partial(super().stores, nest), decorate)
        if folded := build_fold(nest, finish, decorate):
            return folded
        cached, filling = cache_operands(nest, decorate)
        return build_reduction(cached, finish, filling)

    def stores(self, nest: Nest, totals: Sequence[Expr]) -> Stmt:
        return branch(is_storing_thread(nest), super().stores(nest, totals))
