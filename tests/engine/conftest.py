import jax
import pytest

from jaxbandits.compiler import Kernel


@pytest.fixture
def compilations(caplog, monkeypatch):
    """A function that counts the programs of both engines since it was last called."""
    kernels, trace = [], Kernel.__init__
    monkeypatch.setattr(Kernel, "__init__", lambda *x: kernels.append(trace(*x)))

    def count():
        found = len(kernels) + caplog.text.count("Compiling")
        kernels.clear()
        caplog.clear()
        return found

    with jax.log_compiles():
        yield count
