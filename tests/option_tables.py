"""The text that comes from the table of options. `python -m tests.option_tables` rewrites it."""

import re
import textwrap
from pathlib import Path

from aot.options import kinds, table
from tests.command import ROOT

KEYWORDS = ROOT / "cmake/keywords.cmake"
PAGES = [ROOT / "docs/command-line.md", ROOT / "docs/python.md"]
MARKED_TABLE = re.compile(r"^(<!-- from the table of options: (.*) -->\n)(?:\|.*\n)*", re.MULTILINE)


def markdown(heading, rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [heading, *rows]]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:], ""])


def capitalised(text):
    return text[:1].upper() + text[1:]


def manual_table(*sections):
    rows = []
    for section in sections:
        if len(sections) > 1:
            rows.append([f"**{capitalised(section.title)}**", section.manual])
        for option in table.options_in(section):
            usage = f"{option.flag} {option.form}".strip()
            rows.append([f"`{usage}`", ". ".join(filter(None, [capitalised(option.help), option.manual]))])
    return markdown(["Option", "Meaning"], rows)


def python_table(options):
    rows = [[f"`{option.keyword}`", f"`{option.flag}`", f"`{option.example}`"] for option in options if option.example]
    return markdown(["Keyword", "Option", "Example"], rows)


def page(path):
    tables = {
        "common": manual_table(*(section for section in table.SECTIONS if section.verbs == table.CODE.verbs)),
        "output": manual_table(table.OUTPUT),
        "running": manual_table(table.RUNNING),
        "verify": manual_table(table.VERIFY),
        "cycles": manual_table(table.CYCLES),
        "report": manual_table(table.REPORT),
        "compile keywords": python_table(table.COMPILE_OPTIONS),
        "verify keywords": python_table(table.HARNESS_OPTIONS),
    }
    return MARKED_TABLE.sub(lambda marked: marked[1] + tables[marked[2]], path.read_text(encoding="utf-8"))


def cmake_keywords():
    lists = {"switches": [], "once": [], "repeated": [], "paths": ["MODEL"]}
    for option in table.options_for("compile"):
        if option.flag in ("-o", "--depfile"):  # aotc_add_model sets these itself
            continue
        keyword = option.flag.removeprefix("--").replace("-", "_").upper()
        if isinstance(option.kind, kinds.Switch):
            lists["switches"].append(keyword)
        elif isinstance(option.kind, kinds.Repeated):
            lists["repeated"].append(keyword)
        else:
            lists["once"].append(keyword)
        if option.kind.read is Path and option.section is not table.OUTPUT:
            lists["paths"].append(keyword)
    lines = ["# The keywords of aotc_add_model. `python -m tests.option_tables` writes this from aot/options/table.py."]
    for name, keywords in lists.items():
        lines += textwrap.wrap(f"set({name} {' '.join(keywords)})", 120, subsequent_indent="    ")
    return "\n".join([*lines, ""])


def derived_files():
    return {KEYWORDS: cmake_keywords()} | {path: page(path) for path in PAGES}


if __name__ == "__main__":
    for path, text in derived_files().items():
        path.write_text(text, encoding="utf-8")
