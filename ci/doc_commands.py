"""Runs the commands that pages of the manual show: python ci/doc_commands.py PAGE...

Each page gets an empty folder with a link to examples/. `ulpwise` and `pytest` come from PATH.

- Each line of a `sh` block is run. It must exit 0, or N if it has the comment `# exits N`.
- A `text` block shows what the `sh` block before it printed. `...` stands for any text in a line.
- A block after `<!-- quotes FILE -->` must be a part of that file.
- A block after `<!-- not run: REASON -->` is left alone.
"""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run(command: str, folder: Path) -> str:
    print(f"$ {command}", flush=True)
    done = subprocess.run(
        ["bash", "-c", command], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    output, stated = done.stdout.decode(), re.search(r"# exits (\d+)", command)
    expected = int(stated[1]) if stated else 0
    if done.returncode != expected:
        sys.exit(f"{output}\nthe command exited {done.returncode}, and the page says {expected}")
    return output


def check_shown(shown: str, output: str) -> None:
    for line in shown.splitlines():
        pattern = ".*".join(map(re.escape, line.split("...")))
        if not re.search(f"^{pattern}$", output, re.MULTILINE):
            sys.exit(f"{output}\nthe page shows a line that was not printed:\n{line}")


def check_page(page: Path, folder: Path) -> None:
    (folder / "examples").symlink_to(ROOT / "examples")
    output, commands = "", 0
    for note, language, text in BLOCK.findall(page.read_text()):
        if note.startswith("quotes "):
            if text not in (ROOT / note.split()[1]).read_text():
                sys.exit(f"{text}\n{page} {note}, which does not hold this")
        elif note.startswith("not run: "):
            continue
        elif language == "text":
            check_shown(text, output)
        elif language == "sh":
            output = ""
            for command in text.splitlines():
                commands += 1
                if command.startswith("cd "):
                    folder /= command.split()[1]
                else:
                    output += run(command, folder)
    if not commands:
        sys.exit(f"{page} has no command to run")


if __name__ == "__main__":
    for name in sys.argv[1:] or sys.exit(__doc__):
        with tempfile.TemporaryDirectory() as scratch:
            check_page(Path(name), Path(scratch))
