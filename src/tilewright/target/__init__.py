"""Hardware descriptions as data."""

from tilewright.target.description import Target, TargetKind
from tilewright.target.host import host_target, resolve_threads, runs_here, why_cannot_time
from tilewright.target.parse import parse_target

__all__ = ["Target", "TargetKind", "host_target", "parse_target", "resolve_threads", "runs_here", "why_cannot_time"]
