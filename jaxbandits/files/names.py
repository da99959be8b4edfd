"""Policies, models, arms and rules by name, and as text such as "KLUCB(Bounded(0, 120))".

Text is parsed and never evaluated.
"""

import ast
import contextlib
import difflib
import inspect
import re
import warnings
from collections.abc import Collection, Iterable
from typing import Any

import jaxbandits as jb

from ..arms.base import Arms
from ..models.base import Model
from ..policies.base import Policy
from ..stopping.base import Rule
from ..stopping.looks import ByLook

KINDS = (Policy, Model, Arms, Rule)
MAX_LENGTH = {Policy: 1000, Model: 1000, Rule: 1000, Arms: 100_000}
_EXAMPLES = {
    Policy: "UCB(alpha=0.5)",
    Model: "Bounded(0, 120)",
    Arms: "Gaussian([1, 0], std=2)",
    Rule: "ZTest(z=2.5)",
}
WORDS = {("std", "unknown"): None, ("control_share", "sqrt"): "sqrt"}  # in place of numbers
_PREFIXES = re.compile(r"^((jb|jaxbandits|models|stopping)\.)+")


def unknown(kind: str, name: Any, allowed: Collection[str]) -> str:
    spelt = {known.lower(): known for known in allowed}
    close = difflib.get_close_matches(str(name).lower(), spelt, n=1)
    hint = f" (did you mean {spelt[close[0]]}?)" if close else ""
    return f"unknown {kind} {name!r:.80}{hint}; allowed: {', '.join(allowed) or 'none'}"


def kind_of(parameter: inspect.Parameter) -> Any:
    """The one of `KINDS` that an argument takes, by its name or its annotation, or else None."""
    hint = parameter.annotation  # a class, a generic such as Iterable[Arms], or text
    declared = re.findall(r"\w+", str(hint.__mro__ if inspect.isclass(hint) else hint))
    annotated = next((kind for kind in KINDS if kind.__name__ in declared), None)
    return {"policy": Policy, "model": Model}.get(parameter.name, annotated)


def _is_kind(value: Any, kind: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, kind)


def _literal(node: ast.expr) -> Any:
    """A plain value, a `ByLook` of one, or a pair of those."""
    match node:
        case ast.Call(function, [values], []):
            if _PREFIXES.sub("", ast.unparse(function)).lower() == "bylook":
                return ByLook(ast.literal_eval(values))
        case ast.Tuple(items):
            return tuple(map(_literal, items))
    return ast.literal_eval(node)


class Names:
    """The public classes and a user's own, in any letter case.

    As in Python, a user's class hides a public one of its name, which "jb." still reaches.
    """

    def __init__(self, classes: Iterable[type] = ()) -> None:
        self.classes = list(classes) if isinstance(classes, Iterable) else [None]
        if not all(_is_kind(cls, KINDS) for cls in self.classes):
            expected = "a list of policy, model, arm family and rule classes"
            raise TypeError(f"classes must be {expected}, not {classes!r:.200}")

    def find(self, name: Any, kind: type) -> Any:
        """The subclass of `kind` with this name. From Python, a class stands for itself."""
        if _is_kind(name, kind):
            return name
        module: Any = jb.models if kind is Model else jb.stopping if kind is Rule else jb
        public = (getattr(module, n) for n in module.__all__ if n[0].isupper() and n != "Wrapper")
        public = (cls for cls in public if _is_kind(cls, kind) and not inspect.isabstract(cls))
        bare = _PREFIXES.sub("", str(name))
        own = [cls for cls in self.classes if _is_kind(cls, kind) and bare == name]
        known = {cls.__name__: cls for cls in (*public, *own)}
        spelt = {key.lower(): key for key in known}
        found = bare if bare in known else spelt.get(bare.lower())
        if found is None:
            word = "family" if issubclass(kind, Arms) else kind.__name__.lower()
            advice = "; a class of your own needs --import FILE.py, or classes= in Python"
            raise ValueError(unknown(word, name, sorted(known)) + advice * (not self.classes))
        if len({cls for cls in own if cls.__name__ == found}) > 1:
            raise ValueError(f"several of your classes are named {found}; rename all but one")
        return known[found]

    def parse(self, text: str, kind: Any) -> Any:
        """The object that `text` spells as in Python. Empty brackets may be left out."""
        word = kind.__name__.lower()
        if len(text) > (limit := MAX_LENGTH[kind]):
            raise ValueError(f"{word} text has {len(text):,} characters; the limit is {limit:,}")
        try:
            with warnings.catch_warnings(action="ignore"):  # Python's advice on literals
                tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            expected = f"a name or a call, such as {_EXAMPLES[kind]}"
            raise ValueError(f"cannot read the {word} {text!r:.200}; expected {expected}") from None
        try:
            return self._build(tree, kind)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise ValueError(f"{word} {text!r:.200}: {error}") from None

    def _maker(self, name: str, kind: type) -> Any:
        if kind is Arms and _PREFIXES.sub("", name).lower() == "concatenate":
            return jb.concatenate
        owner, _, method = name.rpartition(".")
        if owner and not _PREFIXES.fullmatch(f"{owner}.") and not method.startswith("_"):
            cls = self.find(owner, kind)
            if isinstance(inspect.getattr_static(cls, method, None), classmethod):
                return getattr(cls, method)  # another constructor, such as from_gap
        return self.find(name, kind)

    def _build(self, node: ast.expr, kind: type) -> Any:
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        maker = self._maker(ast.unparse(call.func), kind)
        keywords = {str(keyword.arg): keyword.value for keyword in call.keywords}
        signature = inspect.signature(maker)
        try:
            if len(keywords) < len(call.keywords):
                raise TypeError("an argument is repeated")
            signature.bind_partial(*call.args, **keywords)  # a wrong name explains a missing one
            given = signature.bind(*call.args, **keywords).arguments
        except TypeError as error:
            takes = ", ".join(signature.parameters) or "no arguments"
            raise TypeError(f"{error}; {maker.__name__} takes {takes}") from None
        return maker(
            **{key: self._argument(given[key], signature.parameters[key]) for key in given}
        )

    def _argument(self, node: ast.expr, parameter: inspect.Parameter) -> Any:
        if kind := kind_of(parameter):
            if isinstance(node, ast.List | ast.Tuple):
                return tuple(self._build(item, kind) for item in node.elts)
            return self._build(node, kind)
        word = node.id if isinstance(node, ast.Name) else getattr(node, "value", None)
        if isinstance(word, str) and (parameter.name, word.lower()) in WORDS:
            return WORDS[parameter.name, word.lower()]
        if isinstance(node, ast.Name) and isinstance(parameter.default, str):
            return node.id  # the shell has eaten the quotes
        with contextlib.suppress(ValueError, TypeError):
            return _literal(node)
        raise ValueError(f"{parameter.name} must be a plain value, not {ast.unparse(node):.80}")
