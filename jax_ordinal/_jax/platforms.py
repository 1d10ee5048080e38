"""Choosing between the CPU's form of a computation and an accelerator's."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import jax
from jax import lax
from jax.extend.core import get_opaque_trace_state

Result = TypeVar("Result")


def by_platform(
    *operands: Any, cpu: Callable[..., Result], accelerator: Callable[..., Result]
) -> Result:
    """Apply the form that suits the device for which the program is compiled.

    Both forms are traced and only one is compiled, so keep the choice small, or inside a jitted
    function, whose traces are reused. They must return the same shapes and types, and either
    must be valid on any device.
    """
    return lax.platform_dependent(*operands, cpu=cpu, default=accelerator)


def jit_with_wide_vectors(function: Callable[..., Result], **options: Any) -> Callable[..., Result]:
    """`jax.jit` that lets an eager call use a CPU's 512-bit vectors, where XLA would stop at 256.

    JAX takes compiler options only from the outermost `jit`, so inside another they are left out.
    """
    inner = jax.jit(function, **options)
    outermost = jax.jit(function, **options, compiler_options={"xla_cpu_prefer_vector_width": 512})

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        return (outermost if _is_eager() else inner)(*args, **kwargs)

    return call


def _is_eager() -> bool:
    here = get_opaque_trace_state()
    with jax.core.eval_context():
        return here == get_opaque_trace_state()
