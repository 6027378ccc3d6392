"""Writes the table of docs/operations.md. With --check, it fails if the table is stale.

It reads the subjects' source, since importing them would need every framework and a GPU.
"""

from __future__ import annotations

import ast
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/operations.md"
MARK = "<!-- ci/operations_table.py writes the rest of this page. -->\n"
# In the macro `operations!`: a section with its page, an operation with its id, a function.
ROW = re.compile(r'"(?P<page>[\w-]+)" \{|"(?P<id>\w+)":|\b(?P<function>[a-z]\w*)\(')


def functions() -> list[tuple[str, str, str]]:
    """Each function of src/call/table.rs, with its operation's id and its page."""
    source = (ROOT / "src/call/table.rs").read_text()
    table = re.sub(r"//.*", "", source.partition("\noperations! {")[2].partition("\n}")[0])
    rows, page, operation = [], "", ""
    for match in ROW.finditer(table):
        page, operation = match["page"] or page, match["id"] or operation
        if match["function"]:
            rows.append((match["function"], operation, page))
    return rows


def listed(subject: Path) -> set[str]:
    """The keys of a subject's `OPERATIONS`."""
    for node in ast.parse(subject.read_text()).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "OPERATIONS":
            keys = node.value.keys if isinstance(node.value, ast.Dict) else [None]
            if all(isinstance(key, ast.Constant) for key in keys):
                return {ast.literal_eval(key) for key in keys if key}
    sys.exit(f"{subject}: OPERATIONS must be one dict with literal keys, for {PAGE.name}")


def table() -> str:
    files = sorted(ROOT.glob("adapters/subjects/*_subject.py"))
    subjects = {file.stem.removesuffix("_subject"): listed(file) for file in files}
    lines = [["Function", "Its checks", "Rules", *(f"`{name}`" for name in subjects)]]
    lines.append(["---"] * len(lines[0]))
    for function, operation, page in functions():
        marks = ["yes" if function in names else "" for names in subjects.values()]
        lines.append([f"`{function}`", f"`{operation}/`", f"[{page}](checks/{page}.md)", *marks])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


if __name__ == "__main__":
    text = PAGE.read_text()
    fresh = f"{text.partition(MARK)[0]}{MARK}\n{table()}"
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(fresh)
    elif text != fresh:
        sys.exit(f"{PAGE.name} is stale: run `python3 ci/operations_table.py`")
