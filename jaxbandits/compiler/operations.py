"""Operations on single numbers, with XLA's meaning where LLVM's differs or is undefined."""

import contextlib
import operator
from typing import Any

import numpy as np

from .ir import BOOL, INDEX, Builder, Value, constant

# For floats, signed integers and the rest. A name that begins with @ is an intrinsic.
_TABLE = """add fadd add add; sub fsub sub sub; mul fmul mul mul; div fdiv sdiv udiv;
    rem - srem urem; and - and and; or - or or; xor - xor xor; population_count - @ctpop @ctpop;
    max @maximum @smax @umax; min @minimum @smin @umin; shift_left - shl shl;
    shift_right_logical - lshr lshr; shift_right_arithmetic - ashr ashr;
    eq oeq eq eq; ne une ne ne; lt olt slt ult; le ole sle ule; gt ogt sgt ugt; ge oge sge uge;
    fma @fmuladd - -; sqrt @sqrt - -; floor @floor - -; ceil @ceil - -; abs @fabs - -;
    round @roundeven - -"""
_INSTRUCTIONS = {name: forms for name, *forms in map(str.split, _TABLE.split(";"))}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_FOLDED = {name: getattr(operator, name) for name in ("add", "sub", "mul", *_COMPARISONS)}
_FOLDED |= {"min": min, "max": max, "div": operator.floordiv, "rem": operator.mod}

NAMES = frozenset(_INSTRUCTIONS) | {"neg", "not", "clz", "select_n"}


def _is_small(x: Value) -> bool:
    return x.constant is not None and 0 <= x.constant < 2**15


class Operations(Builder):
    def apply(self, name: str, *operands: Any) -> Value:
        """Python numbers take the type of the first operand."""
        dtype = operands[0].dtype
        x = [each if isinstance(each, Value) else constant(each, dtype) for each in operands]
        if name == "select_n":
            return self.select_n(*x)
        if name in _FOLDED and dtype == INDEX and all(_is_small(each) for each in x):
            with contextlib.suppress(ZeroDivisionError):  # so that indices stay known numbers
                number = _FOLDED[name](*(each.constant for each in x))
                return constant(number, BOOL if name in _COMPARISONS else dtype)
        if any(each.wide for each in x):
            x = list(map(self.widened, x))
        if dtype.kind == "f" and name == "neg":
            return self.pure(f"fneg {self.typed(*x)}", dtype, x[0].wide)
        return self._plain(name, *x) if dtype.kind == "f" else self._on_integers(name, *x)

    def _on_integers(self, name: str, x: Value, y: Any = None) -> Value:
        dtype, bits = x.dtype, 8 * x.dtype.itemsize
        zero, ones = constant(0, dtype), constant(np.invert(dtype.type(0)), dtype)
        match name:
            case "neg":
                return self.apply("sub", zero, x)
            case "not":
                return self.apply("xor", x, ones)
            case "abs":
                return self.apply("max", x, self.apply("neg", x))
            case "clz":
                return self.intrinsic("ctlz", x, constant(False, BOOL))
            case "div" | "rem" if (y.constant or 0) <= 0:
                by_zero = self.apply("eq", y, zero)
                # The least integer over -1 overflows, and would trap.
                wraps = self.apply("eq", y, ones if dtype.kind == "i" else zero)
                safe = self.select(self.apply("or", by_zero, wraps), constant(1, dtype), y)
                found = self._plain(name, x, safe)
                if name == "rem":
                    return self.select(by_zero, x, found)
                return self.select(by_zero, ones, self.select(wraps, self.apply("neg", x), found))
            case _ if name.startswith("shift") and y.constant not in range(bits):
                within = self.apply("lt", y._replace(dtype=np.dtype(f"u{dtype.itemsize}")), bits)
                beyond = self.apply(name, x, bits - 1) if name.endswith("arithmetic") else zero
                return self.select(within, self._plain(name, x, y), beyond)
        return self._plain(name, x) if y is None else self._plain(name, x, y)

    def _plain(self, name: str, *x: Value) -> Value:
        dtype, wide = x[0].dtype, x[0].wide
        form = _INSTRUCTIONS[name][{"f": 0, "i": 1}.get(dtype.kind, 2)]
        if form.startswith("@"):
            return self.intrinsic(form[1:], *x)
        if name in _COMPARISONS:
            form, dtype = f"{'fcmp' if dtype.kind == 'f' else 'icmp'} {form}", BOOL
        return self.pure(f"{form} {self.typed(x[0])}, {x[1].text}", dtype, wide)

    def select(self, flag: Value, yes: Value, no: Value) -> Value:
        if flag.constant is not None:
            return yes if flag.constant else no
        if flag.wide or yes.wide or no.wide:  # by a single flag, x86 would branch
            flag, yes, no = map(self.widened, (flag, yes, no))
        return self.pure(f"select {self.typed(flag, yes, no)}", yes.dtype, yes.wide)

    def select_n(self, which: Value, found: Value, *others: Value) -> Value:
        for number, other in enumerate(others, 1):
            test = "eq" if number < len(others) else "ge"  # the last takes all beyond it
            flag = which if which.dtype == BOOL else self.apply(test, which, number)
            found = self.select(flag, other, found)
        return found

    def cast(self, instruction: str, x: Value, dtype: np.dtype[Any]) -> Value:
        if self.type(x.dtype) == self.type(dtype):
            return Value(x.text, dtype, x.wide)
        return self.pure(
            f"{instruction} {self.typed(x)} to {self.type(dtype, x.wide)}", dtype, x.wide
        )

    def converted(self, x: Value, dtype: np.dtype[Any]) -> Value:
        kinds, grows = x.dtype.kind + dtype.kind, dtype.itemsize >= x.dtype.itemsize
        if x.dtype == dtype:
            return x
        if dtype == BOOL:
            return self.apply("ne", x, 0)
        if kinds == "ff":
            return self.cast("fpext" if grows else "fptrunc", x, dtype)
        if dtype.kind == "f":
            return self.cast("sitofp" if kinds == "if" else "uitofp", x, dtype)
        if x.dtype.kind != "f":
            return self.cast(
                "trunc" if not grows else "sext" if kinds[0] == "i" else "zext", x, dtype
            )
        # A float saturates, and NaN is 0. LLVM's own form of that goes lane by lane.
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        found = self.cast("fptosi" if kinds == "fi" else "fptoui", x, dtype)
        found = self.select(self.apply("le", x, low), constant(low, dtype), found)
        found = self.select(self.apply("ge", x, high), constant(high, dtype), found)
        return self.select(self.apply("ne", x, x), constant(0, dtype), found)
