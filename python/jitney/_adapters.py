"""The code between Python and a generated function, which is itself generated.

Python's side knows only an array of *slots*, each a 64-bit integer or a double (python/native/values.c). An
*adapter* calls a function with the values in the slots, and puts its result there. A *thunk* is the reverse: a function
that puts its arguments in slots for a Python callable. So only the compiler knows the calling convention.
"""

from __future__ import annotations

from . import _native
from ._signature import FLOATS, Signature, Type

BASELINE = 2
# For a module of this package's own.
OPTIONS = {"compiler": BASELINE, "lazy": False, "private": True}


class Writer:
    """Writes the instructions of one function, whose slots are at `%slots`."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.slot = 0

    def emit(self, instruction: str) -> str:
        """Gives the name of its result."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def next_slot(self) -> str:
        """Gives its address."""
        self.slot += 1
        return self.emit(f"getelementptr i64, ptr %slots, i64 {self.slot - 1}")

    def load(self, type: Type) -> str:
        """Makes a value of the next slots."""
        if type.members is not None:
            whole = "zeroinitializer"
            for index, member in enumerate(type.each_member()):
                kind, position = accessor(type, index)
                whole = self.emit(f"insert{kind} {type.text} {whole}, {member.text} {self.load(member)}, {position}")
            return whole
        wide = slot_type(type)
        value = self.emit(f"load {wide}, ptr {self.next_slot()}")
        return value if wide == type.text else self.emit(f"{casts(type)[0]} {wide} {value} to {type.text}")

    def store(self, type: Type, value: str) -> None:
        """Puts a value in the next slots."""
        if type.members is not None:
            for index, member in enumerate(type.each_member()):
                kind, position = accessor(type, index)
                self.store(member, self.emit(f"extract{kind} {type.text} {value}, {position}"))
            return
        wide = slot_type(type)
        if wide != type.text:
            value = self.emit(f"{casts(type)[1]} {type.text} {value} to {wide}")
        self.lines.append(f"store {wide} {value}, ptr {self.next_slot()}")

    def finish(self, heading: str) -> bytes:
        """The function's text."""
        return "\n".join([f"define {heading} {{", *self.lines, "}"]).encode()


def accessor(aggregate: Type, index: int) -> tuple[str, str]:
    """How `insert` and `extract` go on, and their last operand."""
    return ("element", f"i32 {index}") if aggregate.is_vector else ("value", str(index))


def slot_type(scalar: Type) -> str:
    """The type that it has in a slot."""
    return "i64" if scalar.bits else "double" if scalar.text in FLOATS else "ptr"


def casts(scalar: Type) -> tuple[str, str]:
    """The instructions that take a number from its slot's type, and back."""
    if scalar.bits:
        return "trunc", "zext" if scalar.is_unsigned else "sext"
    is_narrow = FLOATS.index(scalar.text) < FLOATS.index("double")
    return ("fptrunc", "fpext") if is_narrow else ("fpext", "fptrunc")


def promoted(type: Type, signature: Signature) -> Type:
    """C's `char` and `short` must arrive extended, even if the type that was given does not say how."""
    return Type("i32") if 0 < type.bits < 32 and not type.attributes and not signature.convention else type


def operand(type: Type, value: str) -> str:
    """As a call or a definition lists it."""
    return " ".join([type.text, *type.attributes, value])


def result_of(signature: Signature, result: Type) -> str:
    """What a call or a definition has before the function's name."""
    return " ".join([f"cc{signature.convention}", *result.attributes, result.text])


def adapter(signature: Signature) -> bytes:
    """The IR of `void adapter(function, slots)`."""
    writer = Writer()
    passed = [promoted(parameter, signature) for parameter in signature.parameters]
    arguments = ", ".join(operand(it, writer.load(it)) for it in passed)
    call = f"call {result_of(signature, signature.result)} %function({arguments})"
    writer.slot = 0
    if signature.result.text == "void":
        writer.lines.append(call)
    else:
        writer.store(signature.result, writer.emit(call))
    writer.lines.append("ret void")
    return writer.finish("void @adapter(ptr %function, ptr %slots)")


def thunk(name: bytes, signature: Signature, dispatch: int, session: int, callback: int) -> bytes:
    """The IR of a function that calls `dispatch(session, callback, slots)`. If that fails, it returns zero."""
    writer = Writer()
    writer.lines.append(f"%slots = alloca [{signature.slot_count()} x i64]")
    for index, parameter in enumerate(signature.parameters):
        writer.store(parameter, f"%a{index}")
    target, first, second = (f"inttoptr (i64 {address} to ptr)" for address in (dispatch, session, callback))
    is_done = writer.emit(f"call zeroext i1 {target}(ptr {first}, ptr {second}, ptr %slots)")
    result = promoted(signature.result, signature)
    if result.text == "void":
        writer.lines.append("ret void")
    else:
        writer.slot = 0
        writer.lines += [
            f"br i1 {is_done}, label %done, label %failed",
            f"failed: ret {result.text} zeroinitializer",
            "done:",
        ]
        writer.lines.append(f"ret {result.text} {writer.load(result)}")
    parameters = ", ".join(operand(it, f"%a{index}") for index, it in enumerate(signature.parameters))
    # The first byte says that the rest is the symbol's name as it stands, even if it begins with `llvm.`.
    quoted = "".join(f"\\{byte:02X}" for byte in b"\1" + name)
    return writer.finish(f'{result_of(signature, result)} @"{quoted}"({parameters})')


def link(session: _native.Handle, ir: bytes, name: bytes) -> int:
    """Adds one of this package's own modules, for good, and gives the address of a function."""
    return _native.lookup(_native.add(session, ir, OPTIONS), name)


# What python/native/function.c needs for a call: the items, the count of pointers, and an adapter or a transport.
Plan = tuple[bytes, int, int, object]


def plan(items: bytes, adapter: int, transport: object = None) -> Plan:
    """Fills in what follows from the items."""
    return items, items[::2].count(b"p"), adapter, transport


class Adapters:
    """Those for this process. All sessions share them, so they have one of their own."""

    def __init__(self) -> None:
        self.session: _native.Handle | None = None
        self.plans: dict[str, Plan] = {}

    def plan(self, type: str) -> Plan:
        """For the functions of a type."""
        if type not in self.plans:
            if self.session is None:
                session = _native.new_session({}, False)
                # Functions may be called until the interpreter's last moment.
                session.hold()
                self.session = session
            signature = Signature(type)
            self.plans[type] = plan(signature.items(), link(self.session, adapter(signature), b"adapter"))
        return self.plans[type]


LOCAL = Adapters()
