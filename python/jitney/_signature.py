"""Function types as IR writes them, such as `zeroext i8 (ptr, { i32, double })`."""

from __future__ import annotations

import jitney

# The most scalars in a call's arguments, and in its result. python/native/native.h must agree.
MOST_SLOTS = 255

FLOATS = ("half", "bfloat", "float", "double", "x86_fp80", "fp128")
CLOSERS = {"{": "}", "<{": "}>", "[": "]", "<": ">"}
EXTENSIONS = ("signext", "zeroext")
# Those that say how a value is passed, and those that users may copy from IR though they say nothing to a caller.
FLAGS = (*EXTENSIONS, "inreg", "nest", "noundef", "nonnull", "noalias")


class Type:
    """A scalar, or a struct, an array or a vector with its members."""

    __slots__ = ("attributes", "count", "members", "text")

    def __init__(self, text: str, members: list[Type] | None = None, count: int = 1) -> None:
        self.text = text
        # They repeat `count` times.
        self.members = members
        self.count = count
        self.attributes: list[str] = []

    @property
    def bits(self) -> int:
        """Those of an integer, and otherwise 0."""
        return int(self.text[1:]) if self.text[0] == "i" else 0

    @property
    def width(self) -> int:
        """The bits of any scalar."""
        return self.bits or {"half": 16, "bfloat": 16, "float": 32, "double": 64, "ptr": 64}.get(self.text, 128)

    @property
    def is_vector(self) -> bool:
        """A packed struct begins with the same bracket."""
        return self.text[0] == "<" and self.text[1] != "{"

    @property
    def is_unsigned(self) -> bool:
        """Whether a value of it is given to Python as a number that is not negative."""
        return "zeroext" in self.attributes or self.bits == 1

    def each_member(self) -> list[Type]:
        """Those of an aggregate, in order."""
        return (self.members or []) * self.count

    def slot_count(self) -> int:
        """Its scalars. An empty aggregate counts as one, so that this bounds its members too."""
        return max(1, self.count * sum(member.slot_count() for member in self.members or []))

    def items(self) -> bytes:
        """Two bytes for it and for each member, which tell python/native/values.c how to convert a value."""
        if self.is_vector and not 8 * self.count <= sum(it.width for it in self.each_member()) <= 128:
            raise unsupported(f"how a {self.text} is passed depends on the CPU; pass a pointer to it")
        if self.members is not None:
            members = self.each_member()
            return b"t%c" % len(members) + b"".join(member.items() for member in members)
        if self.bits > 64:
            raise unsupported(f"{self.text} has over 64 bits")
        if self.bits:
            return b"%c%c" % (b"u" if self.is_unsigned else b"s" if "signext" in self.attributes else b"i", self.bits)
        return {"void": b"v\0", "ptr": b"p\0"}.get(self.text, b"f\0")


class Signature:
    """A function's type, with all that bears on how it is called."""

    __slots__ = ("convention", "is_variadic", "parameters", "result")

    def __init__(self, text: str) -> None:
        reader = Reader(text)
        self.convention = reader.convention()
        attributes = reader.attributes()
        self.result = reader.type(may_be_void=True)
        self.result.attributes = attributes
        self.parameters: list[Type] = []
        self.is_variadic = False
        reader.expect("(")
        while not reader.takes(")"):
            if self.parameters:
                reader.expect(",")
            if reader.takes("..."):
                self.is_variadic = True
                reader.expect(")")
                break
            self.parameters.append(reader.type())
            self.parameters[-1].attributes = reader.attributes()
        reader.expect("")

    def items(self) -> bytes:
        """Those of the parameters as one tuple, and then of the result. Fails if Python cannot make such a call."""
        if self.is_variadic:
            raise unsupported("it is variadic")
        parameters = Type("{}", self.parameters)
        if max(parameters.slot_count(), self.result.slot_count()) > MOST_SLOTS:
            raise unsupported(f"its arguments or its result have over {MOST_SLOTS} values")
        return parameters.items() + self.result.items()

    def slot_count(self) -> int:
        """Enough for its arguments, and for its result in their place."""
        return max(Type("{}", self.parameters).slot_count(), self.result.slot_count())

    def is_like(self, other: Signature, ignored: tuple[str, ...] = ()) -> bool:
        """Whether they differ at most in the sign of the result, and in some attributes of parameters."""
        return self._essence(ignored) == other._essence(ignored)

    def _essence(self, ignored: tuple[str, ...]) -> object:
        parameters = [(it.text, set(it.attributes).difference(ignored)) for it in self.parameters]
        return self.convention, self.result.text, parameters, self.is_variadic


class Reader:
    """Reads a type, and writes it afresh, so that nothing else of the user's text gets into IR."""

    def __init__(self, text: str) -> None:
        self.text = text
        for mark in "(),{}[]<>*":
            text = text.replace(mark, f" {mark} ")
        # A vector's first word is a number, so the brackets of a packed struct can be told from it.
        self.words = ["", *reversed(" ".join(text.split()).replace("< {", "<{").replace("} >", "}>").split())]

    def takes(self, word: str) -> bool:
        """Passes over the next word if it is that."""
        is_next = self.words[-1] == word
        if is_next and word:
            self.words.pop()
        return is_next

    def expect(self, word: str) -> None:
        """Passes over a word that must come. The empty one is the end."""
        if not self.takes(word):
            raise self.failure(repr(word) if word else "the end")

    def failure(self, wanted: str) -> Exception:
        """For a next word that is not what is wanted."""
        found = repr(self.words[-1]) if self.words[-1] else "the end"
        message = (
            f"cannot use {self.text!r} as a function's type, such as 'double (i32, ptr)': found {found}, not {wanted}"
        )
        return jitney.Error(jitney.Code.INVALID_ARGUMENT, message)

    def number(self, prefix: str = "") -> int | None:
        """Takes the next word if it is the prefix and then digits."""
        word = self.words[-1]
        digits = word[len(prefix) :]
        if not (word.startswith(prefix) and digits.isascii() and digits.isdigit()):
            return None
        self.words.pop()
        return int(digits)

    def count(self) -> int:
        """A number that must come."""
        number = self.number()
        if number is None:
            raise self.failure("a number")
        return number

    def convention(self) -> int:
        """By LLVM's number, in which C's is 0."""
        return 8 if self.takes("fastcc") else self.number("cc") or 0

    def attributes(self) -> list[str]:
        """Those that bear on a call."""
        found = []
        while (word := self.words[-1]) in (*FLAGS, "align", "alignstack", "byval", "sret"):
            self.words.pop()
            if word not in FLAGS:
                self.expect("(")
                word += f"({self.count() if word.startswith('align') else self.type().text})"
                self.expect(")")
            if not word.startswith("no"):
                found.append(word)
        return found

    def type(self, may_be_void: bool = False) -> Type:
        """One of a value. A typed pointer is read as `ptr`."""
        result = self.aggregate() if self.words[-1] in CLOSERS else self.scalar()
        if self.takes("addrspace"):
            raise unsupported("it has a pointer to another address space")
        while self.takes("*"):
            result = Type("ptr")
        if result.text == "void" and not may_be_void:
            raise self.failure("'*' after 'void'")
        return result

    def scalar(self) -> Type:
        """An integer, a float, a pointer or void."""
        if bits := self.number("i"):
            return Type(f"i{bits}")
        if self.words[-1] not in (*FLOATS, "ptr", "void"):
            raise self.failure("a type")
        return Type(self.words.pop())

    def aggregate(self) -> Type:
        """A struct, an array or a vector."""
        opener = self.words.pop()
        closer = CLOSERS[opener]
        if opener in ("[", "<"):
            count = self.count()
            self.expect("x")
            element = self.type()
            self.expect(closer)
            return Type(f"{opener}{count} x {element.text}{closer}", [element], count)
        members: list[Type] = []
        while not self.takes(closer):
            if members:
                self.expect(",")
            members.append(self.type())
        return Type(f"{opener} {', '.join(member.text for member in members)} {closer}", members)


def is_function(type: str) -> bool:
    """Whether it is a function's type. A variable's can end in a parenthesis too, as `ptr addrspace(1)`."""
    return type.endswith(")") and " (" in type


def unsupported(reason: str) -> Exception:
    """For a function that cannot pass between Python and generated code."""
    return jitney.Error(jitney.Code.UNSUPPORTED, f"Python cannot call or define a function of this type: {reason}")
