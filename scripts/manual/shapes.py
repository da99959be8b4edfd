"""Ready the docstrings for Markdown, which would read [*batch, K] as a link or an emphasis."""

import re
from typing import Any

import griffe

_CODE_OR_SHAPE = re.compile(r">>>.*?(?:\n\n|\Z)|`[^`]*`|(\[(?:\*[^]]*|[A-Z](?:, [^]]*)?)\])", re.S)


class Shapes(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.is_attribute and not obj.docstring:  # a field's comment describes it
            comment = obj.source.partition("  # ")[2].strip()
            obj.docstring = griffe.Docstring(comment, parent=obj) if comment else None
        if obj.docstring:
            obj.docstring.value = _CODE_OR_SHAPE.sub(
                lambda found: f"`{found[1]}`" if found[1] else found[0], obj.docstring.value
            )
