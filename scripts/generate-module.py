#!/usr/bin/env python3
"""Writes the Fortran module from the C header and krylith.f90.in. With --verify, only checks that it is current.

A function with `void *` arrays becomes a generic one, which checks their type. Three phrases of the header's comments
count: "Not collective", "For inner loops", and "may be null", which makes the arguments in its sentence optional.
"""

import re
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

CRATE = Path(__file__).resolve().parent.parent / "crates/krylith-c"

# The suffix of a specific procedure, its type, and the header's name for that.
SCALARS = [
    ("s", "real(c_float)", "KRYLITH_FLOAT"),
    ("d", "real(c_double)", "KRYLITH_DOUBLE"),
    ("c", "complex(c_float_complex)", "KRYLITH_COMPLEX_FLOAT"),
    ("z", "complex(c_double_complex)", "KRYLITH_COMPLEX_DOUBLE"),
]
INTEGERS = [(f"i{bits}", f"integer(c_int{bits}_t)", f"KRYLITH_INT{bits}") for bits in (8, 16, 32, 64)]
NUMBERS = {"int": "integer(c_int)", "int32_t": "integer(c_int32_t)", "int64_t": "integer(c_int64_t)"}
NUMBERS["double"] = "real(c_double)"

# What C's types do not tell, by an argument's name.
OPAQUE = re.compile(r"data|point|stream|\w*address")
SINGLE_VALUES = {"alpha", "beta", "gamma", "diagonal", "result", "sign"}
WRITTEN_ARRAYS = {"starts", "columns", "row_order", "column_order", "row_scales", "column_scales", "corner", "sides"}
CHANGED_ARRAYS = {"state"}
KEPT_ARRAY = "memory"

C_ONLY = {"krylith_context_create_mpi"}


@dataclass
class Argument:
    name: str
    base: str
    stars: int
    is_const: bool
    is_list: bool
    is_optional: bool

    @property
    def is_untyped(self) -> bool:
        return self.base == "void" and not OPAQUE.fullmatch(self.name)


@dataclass
class Function:
    name: str
    returns: str
    arguments: list[Argument]
    reach: str

    @property
    def stem(self) -> str:
        return self.name.removeprefix("krylith_")

    @property
    def is_generic(self) -> bool:
        return any(argument.is_untyped for argument in self.arguments)

    @property
    def names(self) -> list[str]:
        return [argument.name for argument in self.arguments]

    @property
    def types(self) -> list[tuple[str, str, str]]:
        return SCALARS + INTEGERS if "element" in self.names else SCALARS


class Header:
    def __init__(self, text: str) -> None:
        self.constants = re.findall(r"^#define (KRYLITH_\w+) (-?\d+)$", text, re.MULTILINE)
        self.numbers = NUMBERS | dict.fromkeys(re.findall(r"^typedef int (\w+);", text, re.MULTILINE), NUMBERS["int"])
        callbacks = re.findall(r"^typedef (\w+) \(\*(\w+)\)\(([^)]*)\);", text, re.MULTILINE)
        self.callbacks = [parsed("", *parts) for parts in callbacks]
        functions = re.findall(r"((?:^//.*\n)*)^(\w[\w ]*[ *])(krylith_\w+)\(([^)]*)\);", text, re.MULTILINE)
        self.functions = [parsed(*parts) for parts in functions if parts[2] not in C_ONLY]

    def declaration(self, argument: Argument) -> str:
        """As C takes it."""
        name = argument.name
        optional = ", optional" if argument.is_optional else ""
        if any(callback.name == argument.base for callback in self.callbacks):
            return f"procedure({argument.base}){optional} :: {name}"
        if argument.is_list:
            return f"type(c_ptr), intent(in){optional} :: {name}(*)"
        if argument.stars == 2:
            return f"type(c_ptr), intent(out){optional} :: {name}"
        if argument.base == "char":
            return f"character(kind=c_char), intent(in){optional} :: {name}(*)"
        if argument.base not in self.numbers:
            return f"type(c_ptr), value :: {name}"
        number = self.numbers[argument.base]
        if argument.stars == 0:
            return f"{number}, value :: {name}"
        if argument.is_const or name in CHANGED_ARRAYS:
            return f"{number}, intent({'in' if argument.is_const else 'inout'}){optional} :: {name}(*)"
        return f"{number}, intent(out){optional} :: {name}{'(*)' if name in WRITTEN_ARRAYS else ''}"

    def interface(self, function: Function, name: str) -> list[str]:
        binding = "bind(c)" if name == function.name else f'bind(c, name="{function.name}")'
        kind = "subroutine" if function.returns == "void" else "function"
        result = "" if kind == "subroutine" else self.numbers.get(function.returns, "type(c_ptr)") + " "
        body = ["import", *map(self.declaration, function.arguments)]
        return [f"{result}{kind} {name}({', '.join(function.names)}) {binding}", *indented(body), f"end {kind}", ""]

    def specific(self, function: Function, suffix: str, fortran_type: str, constant: str) -> list[str]:
        """The procedure of a generic function for one type."""
        names = function.names
        body = [
            typed_declaration(argument, fortran_type) if argument.is_untyped else self.declaration(argument)
            for argument in function.arguments
        ]
        body += [f"{item.name} = c_null_ptr" for item in function.arguments if item.stars == 2 and not item.is_list]
        check = [names[0], f'"{names[0]}"//c_null_char', f"given={constant}"]
        check += [f"stated={name}" for name in names if name in ("scalar", "element")]
        check += [f"is_contiguous={f'merge(1, 0, is_contiguous({KEPT_ARRAY}))' if KEPT_ARRAY in names else 1}"]
        check += [f"reach={function.reach}"]
        passed = [f"c_loc({item.name})" if item.is_untyped else item.name for item in function.arguments]
        body += [
            f"status = krylith_fortran_check({', '.join(check)})",
            f"if (status == KRYLITH_OK) status = krylith_untyped_{function.stem}({', '.join(passed)})",
        ]
        heading = f"integer(c_int) function {function.stem}_{suffix}({', '.join(names)}) result(status)"
        return [heading, *indented(body), "end function", ""]


def parsed(comment: str, returns: str, name: str, arguments: str) -> Function:
    words = " ".join(comment.replace("//", " ").split())
    sentences = [sentence for sentence in words.split(". ") if "may be null" in sentence]
    optional = set(re.findall(r"`(\w+)`", " ".join(sentences)))
    found = []
    for text in arguments.split(",") if arguments != "void" else []:
        base, own_name = (word for word in re.findall(r"\w+", text) if word != "const")
        is_const = text.strip().startswith("const")
        found.append(Argument(own_name, base, text.count("*"), is_const, "*const" in text, own_name in optional))
    reach = "local" if "Not collective" in words else "inner_loop" if "For inner loops" in words else "collective"
    return Function(name, returns.strip(), found, reach)


def typed_declaration(argument: Argument, fortran_type: str) -> str:
    intent = ", intent(in)" if argument.is_const else ""
    if argument.name in SINGLE_VALUES:
        return f"{fortran_type}{intent}, target :: {argument.name}"
    # A copy of an array that is kept would not outlive the call.
    contiguous = "" if argument.name == KEPT_ARRAY else ", contiguous"
    return f"{fortran_type}{intent}{contiguous}, target :: {argument.name}(..)"


def indented(lines: list[str]) -> list[str]:
    return [line and "  " + line for line in lines]


def continued(line: str) -> str:
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    return " &\n".join(textwrap.wrap(line, 118, subsequent_indent=indent, break_long_words=False))


def for_each_scalar(section: re.Match[str]) -> str:
    return "".join(
        section[1].replace("@S@", suffix).replace("@TYPE@", fortran_type).replace("@SCALAR@", constant)
        for suffix, fortran_type, constant in SCALARS
    )


def module(header: Header, template: str) -> str:
    """The template's lines between !@each and !@end stand for a copy for each scalar type, and the other !@ lines for
    what the header gives. A generic function whose procedures the template has is left to it."""
    constants = [f"integer(c_int), parameter :: {name} = {value}" for name, value in header.constants]
    callbacks = [line for callback in header.callbacks for line in header.interface(callback, callback.name)]
    interfaces: list[str] = []
    generics: list[str] = []
    procedures: list[str] = []
    for function in header.functions:
        if not function.is_generic:
            interfaces += header.interface(function, function.name)
            continue
        interfaces += header.interface(function, f"krylith_untyped_{function.stem}")
        specifics = ", ".join(f"{function.stem}_{suffix}" for suffix, _, _ in function.types)
        generics += [f"interface {function.name}", f"  module procedure {specifics}", "end interface"]
        generics += [f"private :: {specifics}", ""]
        if f"function {function.stem}_@S@(" not in template:
            procedures += [line for kind in function.types for line in header.specific(function, *kind)]

    text = re.sub(r"^!@each\n(.*?)^!@end\n", for_each_scalar, template, flags=re.MULTILINE | re.DOTALL)
    sections = {"constants": constants, "generics": generics, "procedures": procedures}
    sections |= {"callbacks": indented(callbacks), "interfaces": indented(interfaces)}
    for name, lines in sections.items():
        text = text.replace(f"!@{name}", "\n".join(map(continued, indented(lines))).rstrip())
    return text


def main() -> None:
    text = module(Header((CRATE / "include/krylith.h").read_text()), (CRATE / "krylith.f90.in").read_text())
    target = CRATE / "include/krylith.f90"
    if sys.argv[1:] != ["--verify"]:
        target.write_text(text)
    elif target.read_text() != text:
        sys.exit(f"{target} is out of date: run scripts/generate-module.py")


if __name__ == "__main__":
    main()
