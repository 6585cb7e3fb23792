"""IR that is large in one way. Each module's `selftest` checks what it computes, and returns 0."""

from collections.abc import Iterator


def ending(result: str, expected: int) -> str:
    return f"%wrong = icmp ne i64 {result}, {expected}\n%status = zext i1 %wrong to i32\nret i32 %status\n}}"


def blocks(count: int) -> Iterator[str]:
    """Each has a phi and may leave for the last, whose phi so has an entry for every block."""
    yield "@one = global i64 1\ndefine i32 @selftest() {\nb0:\n%x0 = load volatile i64, ptr @one\nbr label %b1"
    for n in range(1, count + 1):
        yield f"b{n}:\n%p{n} = phi i64 [%x{n - 1}, %b{n - 1}]\n%x{n} = add i64 %p{n}, 1"
        yield f"%c{n} = icmp ugt i64 %x{n}, {count}\nbr i1 %c{n}, label %end, label %b{n + 1}"
    yield f"b{count + 1}:\nunreachable\nend:\n%last = phi i64 " + ", ".join(
        f"[%x{n}, %b{n}]" for n in range(1, count + 1)
    )
    yield ending("%last", count + 1)


def live_values(count: int) -> Iterator[str]:
    """All are loaded before any is used, and half of them are used in another block."""
    yield "@one = global i64 1\ndefine i32 @selftest() {\n%s0 = add i64 0, 0"
    yield from (f"%v{n} = load volatile i64, ptr @one" for n in range(count))
    for n in range(count):
        if n == count // 2:
            yield "%c = icmp eq i64 %v0, 1\nbr i1 %c, label %rest, label %other\nother:\nbr label %rest\nrest:"
        yield f"%s{n + 1} = add i64 %s{n}, %v{n}"
    yield ending(f"%s{count}", count)


def functions(count: int) -> Iterator[str]:
    yield from (f"define i64 @f{n}(i64 %x) uwtable {{\n%y = add i64 %x, 1\nret i64 %y\n}}" for n in range(count))
    yield "define i32 @selftest() {\n%s0 = add i64 0, 0"
    yield from (f"%s{n + 1} = call i64 @f{n}(i64 %s{n})" for n in range(count))
    yield ending(f"%s{count}", count)
