"""Set shapes such as [*batch, K] as code, since Markdown would read a link and an emphasis."""

import re
from typing import Any

import griffe

_CODE_OR_SHAPE = re.compile(r">>>.*?(?:\n\n|\Z)|`[^`]*`|(\[(?:\*[^]]*|[A-Z](?:, [^]]*)?)\])", re.S)


class Shapes(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = _CODE_OR_SHAPE.sub(
                lambda found: f"`{found[1]}`" if found[1] else found[0], obj.docstring.value
            )
