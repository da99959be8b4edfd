"""From a JAX function of one lane to machine code for many. It knows nothing of bandits."""

from .host import HostKernel
from .kernels import Kernel
from .programs import DoesNotFit
from .ptx import PtxKernel

__all__ = ["DoesNotFit", "HostKernel", "Kernel", "PtxKernel"]
