"""A workbench for GPU operations. These names, as the docs describe them, are the public API."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.api import run
    from workbench.base.text import counted, read_text, rough_size, size_text, suggest, time_text
    from workbench.blocks import block_allocated, block_freed
    from workbench.checker.addresses import Location
    from workbench.cli.recording_command import Report, recording_command
    from workbench.context.allocators import Allocator
    from workbench.context.context import Context
    from workbench.context.kernels import Kernel
    from workbench.context.monitors import Monitor
    from workbench.context.stopwatch import Stopwatch, Timing
    from workbench.findings.finding import Finding
    from workbench.findings.rules import RuleResult, rule
    from workbench.formula.formula import Formula
    from workbench.formula.numbers import parse_size
    from workbench.hooks import hookimpl
    from workbench.resources.base import Event, Resource, Stream
    from workbench.resources.graph import Graph
    from workbench.resources.memory import Block, Buffer, Handle, Pool, Span
    from workbench.scenario.conditions import Condition
    from workbench.scenario.operation import operation
    from workbench.scenario.types import AnyState, Code, Name, Released, Seconds, Size
    from workbench.tables import Panel, Row, Table
    from workbench.trace.calls import Call, Frame, Memory, Origin
    from workbench.trace.reader import read_recording

# Imported on first use, so that `workbench --help` does not wait for NumPy.
_HOMES = {
    "api": ("run",),
    "blocks": ("block_allocated", "block_freed"),
    "formula.formula": ("Formula",),
    "context.allocators": ("Allocator",),
    "context.context": ("Context",),
    "context.kernels": ("Kernel",),
    "context.monitors": ("Monitor",),
    "context.stopwatch": ("Stopwatch", "Timing"),
    "findings.rules": ("RuleResult", "rule"),
    "trace.calls": ("Call", "Frame", "Memory", "Origin"),
    "tables": ("Panel", "Row", "Table"),
    "cli.recording_command": ("Report", "recording_command"),
    "formula.numbers": ("parse_size",),
    "trace.reader": ("read_recording",),
    "hooks": ("hookimpl",),
    "findings.finding": ("Finding",),
    "checker.addresses": ("Location",),
    "resources.memory": ("Block", "Buffer", "Handle", "Pool", "Span"),
    "resources.graph": ("Graph",),
    "resources.base": ("Event", "Resource", "Stream"),
    "scenario.conditions": ("Condition",),
    "scenario.operation": ("operation",),
    "scenario.types": ("AnyState", "Code", "Name", "Released", "Seconds", "Size"),
    "base.text": ("counted", "read_text", "rough_size", "size_text", "suggest", "time_text"),
}

__all__ = [
    "Allocator", "AnyState", "Block", "Buffer", "Call", "Code", "Condition", "Context", "Event",
    "Finding", "Formula", "Frame", "Graph", "Handle", "Kernel", "Location", "Memory", "Monitor",
    "Name", "Origin", "Panel", "Pool", "Released", "Report", "Resource", "Row", "RuleResult",
    "Seconds", "Size", "Span", "Stopwatch", "Stream", "Table", "Timing", "block_allocated",
    "block_freed", "counted", "hookimpl", "operation", "parse_size", "read_recording", "read_text",
    "recording_command", "rough_size", "rule", "run", "size_text", "suggest", "time_text",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"workbench.{home}"), name)
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
