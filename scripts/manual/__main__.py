"""Lay out the manual's sources and its configuration in a folder, for Zensical to build."""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from .reference import pages

ROOT = Path(__file__).parents[2]
HANDLER = {
    "extensions": [str(Path(__file__).with_name("shapes.py"))],
    "heading_level": 4,
    "show_root_toc_entry": False,
    "show_source": False,
    "show_bases": False,
    "show_labels": False,
    "show_if_no_docstring": True,
    "members_order": "source",
    "docstring_section_style": "list",
    "separate_signature": True,
    "show_signature_annotations": True,
    "docstring_options": {"warn_missing_types": False, "returns_multiple_items": False},
    "line_length": 80,
}
SETTINGS: dict[str, Any] = {
    "site_name": "jaxbandits",
    "docs_dir": "source",
    "use_directory_urls": False,  # so that it opens from the disk
    "theme": {"font": False, "features": ["navigation.sections", "content.code.copy"]},
    # The defaults would read the ^ and the fractions of a formula as markup.
    "markdown_extensions": [
        "tables",
        "pymdownx.superfences",
        {"toc": {"permalink": True, "toc_depth": 3}},
    ],
    "plugins": [
        "search",
        {"mkdocstrings": {"handlers": {"python": {"paths": [str(ROOT)], "options": HANDLER}}}},
    ],
}


def guides() -> list[str]:
    """In the order of the README's table, which must list them all."""
    table = (ROOT / "README.md").read_text("utf-8").partition("## Manual")[2]
    listed = list(dict.fromkeys(re.findall(r"\]\((docs/[\w-]+\.md)\)", table)))
    for page in sorted((ROOT / "docs").glob("*.md")):
        if f"docs/{page.name}" not in listed:
            sys.exit(f"The README's table of the manual lacks docs/{page.name}")
    return listed


def main(folder: Path) -> None:
    source = folder / "source"
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(ROOT / "docs", source / "docs")
    for name in ("README.md", "CHANGELOG.md", "CITATION.cff", "LICENSE"):
        shutil.copy(ROOT / name, source)
    reference = {f"reference/{name}.md": text for name, text in pages().items()}
    (source / "reference").mkdir()
    for name, text in reference.items():
        (source / name).write_text(text, "utf-8")
    nav = [{"Home": "README.md"}, {"Guides": guides()}, {"Reference": [*reference]}, "CHANGELOG.md"]
    (folder / "mkdocs.yml").write_text(json.dumps(SETTINGS | {"nav": nav}))  # JSON is YAML


main(Path(sys.argv[1]))
