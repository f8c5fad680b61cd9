"""Numba's compiler, with an aligned stack for explicit vectors, and less work for a first run.

Numba optimises every function, and makes machine code of it, before its caller does both again.
Here a step is only lowered to LLVM's IR, and is optimised as a part of the kernel that calls it.
"""

import gc
from typing import Any, ClassVar

from llvmlite import binding
from numba import _dynfunc
from numba.core import codegen, compiler, config, lowering, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import register_pass

CACHE_LINE = 64
#: Passes for what no kernel has: array expressions, closures, `with`, Numba's own inlining,
#: and variables whose references are counted.
UNUSED = (
    typed_passes.IRLegalization,
    typed_passes.NopythonRewrites,
    typed_passes.InlineOverloads,
    untyped_passes.InlineClosureLikes,
    untyped_passes.InlineInlinables,
    untyped_passes.IRProcessing,
    untyped_passes.LiteralPropagationSubPipelinePass,
    untyped_passes.LiteralUnroll,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.WithLifting,
)


class _OneRoundLibrary(codegen.JITCodeLibrary):
    unrolls = True

    def _optimize_functions(self, module: Any) -> None:
        """Only put variables in registers. The rest is done once all is linked."""
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        """Numba's other round serves reference counts and the auto-vectoriser."""
        tuning = binding.create_pipeline_tuning_options(config.OPT)
        tuning.loop_vectorization = tuning.slp_vectorization = False
        tuning.loop_unrolling = self.unrolls
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _RolledLibrary(_OneRoundLibrary):
    unrolls = False


class _StepLibrary(_OneRoundLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _AlignedLower(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        attributes = self.function.attributes
        if "alwaysinline" not in attributes:  # A kernel inherits that from a step that calls it.
            attributes.add("noinline")  # The stack of Numba's wrapper is not aligned.
            attributes.alignstack = CACHE_LINE


@register_pass(mutates_CFG=True, analysis_only=False)
class _KernelLowering(typed_passes.NativeLowering):
    """Aligns the stack. LLVM otherwise spills a vector register across two cache lines."""

    _name = "driftbatch_kernel_lowering"
    lowering_class = _AlignedLower


@register_pass(mutates_CFG=True, analysis_only=False)
class _LongKernelLowering(_KernelLowering):
    _name = "driftbatch_long_kernel_lowering"
    library = _OneRoundLibrary

    def run_pass(self, state: Any) -> Any:
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().run_pass(state)


@register_pass(mutates_CFG=True, analysis_only=False)
class _WideKernelLowering(_LongKernelLowering):
    _name = "driftbatch_wide_kernel_lowering"
    library = _RolledLibrary


@register_pass(mutates_CFG=True, analysis_only=False)
class _StepLowering(typed_passes.NativeLowering):
    _name = "driftbatch_step_lowering"

    def run_pass(self, state: Any) -> Any:
        state.library = _StepLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        changed = super().run_pass(state)
        # Callers find a step by its entry point, though Python never calls it.
        result, name = state["cr"], state.func_id.func_name
        entry = _dynfunc.make_function(result.fndesc.lookup_module(), name, "", 0, result.env, ())
        state.targetctx.insert_user_function(entry, result.fndesc, [state.library])
        state["cr"] = result._replace(cfunc=entry)
        return changed


class _ApartLower(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.discard("alwaysinline")
        self.function.attributes.add("noinline")
        self.function.attributes.alignstack = CACHE_LINE


@register_pass(mutates_CFG=True, analysis_only=False)
class _SharedStepLowering(_StepLowering):
    _name = "driftbatch_shared_step_lowering"
    lowering_class = _ApartLower


class _Typing:
    """A typing context that works out each call once. Numba tries every template at each sight."""

    def __init__(self, context: Any, calls: dict[Any, Any]) -> None:
        self._context, self._calls = context, calls

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        if kws or not all(isinstance(x, types.Type) for x in args):
            return self._context.resolve_function_type(function, args, kws)
        if (call := (function, *args)) not in self._calls:
            self._calls[call] = self._context.resolve_function_type(function, args, kws)
        return self._calls[call]


class KernelCompiler(compiler.Compiler):
    lowering: type = _KernelLowering
    #: The compilations under way, each inside the one before. Numba's lock guards it.
    _nested: ClassVar[list["KernelCompiler"]] = []

    def define_pipelines(self) -> list[Any]:
        # Steps inherit flags such as `fastmath` from a user's kernel, so calls are remembered
        # only for as long as the outermost compilation.
        outer = self._nested[0]
        self.calls: dict[Any, Any] = {} if outer is self else outer.calls
        self.state.typingctx = _Typing(self.state.typingctx, self.calls)
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (self.lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in UNUSED
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        """The compiler makes millions of objects that last, and each collection visits them all."""
        collecting = gc.isenabled()
        gc.disable()
        self._nested.append(self)
        try:
            return super().compile_extra(function)
        finally:
            self._nested.pop()
            if collecting:
                gc.enable()


class LongKernelCompiler(KernelCompiler):
    lowering = _LongKernelLowering


class WideKernelCompiler(KernelCompiler):
    lowering = _WideKernelLowering


class StepCompiler(KernelCompiler):
    lowering = _StepLowering


class SharedStepCompiler(KernelCompiler):
    lowering = _SharedStepLowering
