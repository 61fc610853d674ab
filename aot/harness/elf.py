"""What the harness reads from object files and linked images."""

from dataclasses import dataclass
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationSection
from elftools.elf.sections import Symbol, SymbolTableSection


@dataclass(frozen=True)
class Section:
    name: str
    address: int
    size: int
    align: int
    writable: bool
    stored: bool
    """Whether the file holds its bytes, as it does not those of .bss."""


def sections(path: Path) -> list[Section]:
    """Those that take memory at run time."""
    with ELFFile.load_from_path(str(path)) as file:
        return [
            Section(
                name=section.name,
                address=section["sh_addr"],
                size=section["sh_size"],
                align=max(section["sh_addralign"], 1),
                writable=bool(section["sh_flags"] & SH_FLAGS.SHF_WRITE),
                stored=section["sh_type"] != "SHT_NOBITS",
            )
            for section in file.iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_size"]
        ]


def address_of(name: str, path: Path) -> int:
    with ELFFile.load_from_path(str(path)) as file:
        symbol = next(s for s in _symbols(file) if s.name == name and s["st_info"]["bind"] == "STB_GLOBAL")
        return int(symbol["st_value"])


def exported_functions(path: Path) -> list[str]:
    with ELFFile.load_from_path(str(path)) as file:
        functions = [s for s in _symbols(file) if s["st_info"]["type"] == "STT_FUNC" and s["st_shndx"] != "SHN_UNDEF"]
        return [s.name for s in functions if s["st_info"]["bind"] == "STB_GLOBAL"]


def function_at(address: int, path: Path) -> str:
    with ELFFile.load_from_path(str(path)) as file:
        # Bit 0 of a Thumb function's symbol is set.
        starts = {s["st_value"] & ~1: s.name for s in _symbols(file) if s["st_info"]["type"] == "STT_FUNC"}
        return str(starts[max(start for start in starts if start <= address)])


def references(path: Path) -> dict[str, set[str]]:
    """The functions and undefined symbols that each function mentions, in an object with a section per function."""
    with ELFFile.load_from_path(str(path)) as file:
        symbols = _symbols(file)
        functions = {s["st_shndx"]: s.name for s in symbols if s["st_info"]["type"] == "STT_FUNC"}
        functions.pop("SHN_UNDEF", None)
        found: dict[str, set[str]] = {name: set() for name in functions.values()}
        for section in file.iter_sections():
            if isinstance(section, RelocationSection) and section["sh_info"] in functions:
                mentioned = found[functions[section["sh_info"]]]
                for relocation in section.iter_relocations():
                    symbol = symbols[relocation["r_info_sym"]]
                    if symbol["st_shndx"] in functions:
                        mentioned.add(functions[symbol["st_shndx"]])
                    elif symbol["st_shndx"] == "SHN_UNDEF" and symbol.name:
                        mentioned.add(symbol.name)
        return found


def _symbols(file: ELFFile) -> list[Symbol]:
    table = file.get_section_by_name(".symtab")
    assert isinstance(table, SymbolTableSection)
    return list(table.iter_symbols())
