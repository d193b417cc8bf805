"""Rewrite each estimator's Parameters section from the parameter table: `make docstrings`.

The docstrings stay literal, because editors read the source and do not run it. Names, order and defaults
come from the constructor's signature; types and text from the table.
"""

import ast
import re
import textwrap
from pathlib import Path

import sapwood
from sapwood.estimators.parameters.table import meaning_of

FILES = sorted((Path(sapwood.__file__).parent / "estimators").glob("*.py"))
_WIDTH, _INDENT = 110, " " * 8
_SECTION = re.compile(r"(?<=\n    Parameters\n    -{10}\n)(.+\n)*")
_GLUE = "\N{NO-BREAK SPACE}"


def entry(class_name, name, default):
    meaning = meaning_of(class_name, name)
    text = re.sub(r"`[^`]*`", lambda code: code[0].replace(" ", _GLUE), meaning.text)
    text = textwrap.fill(
        text, _WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT, break_on_hyphens=False
    )
    return f"    {name} : {meaning.kind}, default={default}\n{text.replace(_GLUE, ' ')}\n"


def parameters_section(kind, source):
    [constructor] = [node for node in kind.body if getattr(node, "name", None) == "__init__"]
    given = constructor.args
    pairs = zip([*given.args[1:], *given.kwonlyargs], [*given.defaults, *given.kw_defaults], strict=True)
    return "".join(
        entry(kind.name, name.arg, ast.get_source_segment(source, default)) for name, default in pairs
    )


def rewritten(source):
    """A module's source, with the sections of its public estimators made afresh."""
    result = source
    for kind in ast.parse(source).body:
        if isinstance(kind, ast.ClassDef) and kind.name in sapwood.__all__:
            old = ast.get_source_segment(source, kind.body[0])
            found = _SECTION.search(old)
            assert found, f"Give the docstring of {kind.name} a Parameters heading."
            new = old[: found.start()] + parameters_section(kind, source) + old[found.end() :]
            result = result.replace(old, new)
    return result


if __name__ == "__main__":
    for file in FILES:
        source = file.read_text()
        if (new := rewritten(source)) != source:
            file.write_text(new)
            print(f"Rewrote {file}")
