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


def values_across_blocks(count: int) -> Iterator[str]:
    """All are live in every block of a loop, so a set of live values for each block takes quadratic room."""
    yield "@one = global i64 1\ndefine i32 @selftest() {\n%s0 = add i64 0, 0"
    yield from (f"%v{n} = load volatile i64, ptr @one" for n in range(count))
    yield "br label %b0"
    for n in range(count):
        yield f"b{n}:\n%c{n} = icmp eq i64 %v{n}, 1\nbr i1 %c{n}, label %b{n + 1}, label %b0"
    yield f"b{count}:"
    yield from (f"%s{n + 1} = add i64 %s{n}, %v{n}" for n in range(count))
    yield ending(f"%s{count}", count)


def phis(count: int) -> Iterator[str]:
    """Each takes its neighbour's value when the loop repeats, which makes one long cycle of moves."""
    yield "@one = global i64 1\ndefine i32 @selftest() {\nentry:\n%one = load volatile i64, ptr @one\nbr label %loop"
    yield "loop:\n%turn = phi i64 [0, %entry], [%next, %loop]"
    yield from (f"%p{n} = phi i64 [{n}, %entry], [%p{(n + 1) % count}, %loop]" for n in range(count))
    yield "%next = add i64 %turn, %one\n%c = icmp ult i64 %turn, 3\nbr i1 %c, label %loop, label %end"
    yield "end:\n%s0 = add i64 0, 0"
    yield from (f"%d{n} = xor i64 %p{n}, {(n + 3) % count}\n%s{n + 1} = or i64 %s{n}, %d{n}" for n in range(count))
    yield ending(f"%s{count}", 0)


def cases(count: int) -> Iterator[str]:
    """Half are dense and half are sparse. Each has a block of its own, and a loop visits them all."""
    keys = [n if n < count // 2 else n * n for n in range(count)]
    yield "define i32 @selftest() {\nentry:\nbr label %loop"
    yield "loop:\n%n = phi i64 [0, %entry], [%next, %join]\n%sum = phi i64 [0, %entry], [%more, %join]"
    yield f"%square = mul i64 %n, %n\n%dense = icmp ult i64 %n, {count // 2}"
    yield "%key = select i1 %dense, i64 %n, i64 %square\nswitch i64 %key, label %join ["
    yield from (f"i64 {key}, label %b{n}" for n, key in enumerate(keys))
    yield "]"
    yield from (f"b{n}:\n%x{n} = add i64 %sum, {n}\nbr label %join" for n in range(count))
    yield "join:\n%more = phi i64 [-1, %loop], " + ", ".join(f"[%x{n}, %b{n}]" for n in range(count))
    yield f"%next = add i64 %n, 1\n%c = icmp ult i64 %next, {count}\nbr i1 %c, label %loop, label %end\nend:"
    yield ending("%more", sum(range(count)))


def allocas(count: int) -> Iterator[str]:
    """Each is set at the start, changed in a branch of its own and read at the end, as variables are at -O0."""
    yield "@one = global i64 1\ndefine i32 @selftest() {\n%s0 = add i64 0, 0"
    yield from (f"%a{n} = alloca i64" for n in range(count))
    yield from (f"store i64 0, ptr %a{n}" for n in range(count))
    for n in range(count):
        yield f"%v{n} = load volatile i64, ptr @one\n%c{n} = icmp eq i64 %v{n}, 1"
        yield f"br i1 %c{n}, label %set{n}, label %b{n}\nset{n}:\nstore i64 %v{n}, ptr %a{n}\nbr label %b{n}\nb{n}:"
    yield from (f"%x{n} = load i64, ptr %a{n}\n%s{n + 1} = add i64 %s{n}, %x{n}" for n in range(count))
    yield ending(f"%s{count}", count)


def nested_loops(count: int) -> Iterator[str]:
    """Each runs once, and has a counter that is live in all the loops inside it."""
    yield "@one = global i64 1\ndefine i32 @selftest() {\nhead0:\n%x0 = load volatile i64, ptr @one\nbr label %head1"
    for n in range(1, count + 1):
        yield f"head{n}:\n%i{n} = phi i64 [0, %head{n - 1}], [%next{n}, %latch{n}]\n%x{n} = add i64 %x{n - 1}, 1"
        yield f"br label %head{n + 1}"
    yield f"head{count + 1}:\nbr label %latch{count}"
    for n in range(count, 0, -1):
        yield f"latch{n}:\n%next{n} = add i64 %i{n}, 1\n%c{n} = icmp ult i64 %next{n}, %x0"
        yield f"br i1 %c{n}, label %head{n}, label %latch{n - 1}"
    yield "latch0:"
    yield ending(f"%x{count}", count + 1)


def functions(count: int) -> Iterator[str]:
    yield from (f"define i64 @f{n}(i64 %x) uwtable {{\n%y = add i64 %x, 1\nret i64 %y\n}}" for n in range(count))
    yield "define i32 @selftest() {\n%s0 = add i64 0, 0"
    yield from (f"%s{n + 1} = call i64 @f{n}(i64 %s{n})" for n in range(count))
    yield ending(f"%s{count}", count)


def constructors(count: int) -> Iterator[str]:
    yield "@runs = global i64 0"
    for n in range(count):
        yield f"define internal void @c{n}() {{\n%x = atomicrmw add ptr @runs, i64 1 monotonic\nret void\n}}"
    entries = ", ".join(f"{{i32, ptr, ptr}} {{i32 65535, ptr @c{n}, ptr null}}" for n in range(count))
    yield f"@llvm.global_ctors = appending global [{count} x {{i32, ptr, ptr}}] [{entries}]"
    yield "define i32 @selftest() {\n%runs = load i64, ptr @runs"
    yield ending("%runs", count)


def program(lines: Iterator[str]) -> str:
    """One of the above, for `jitney run`."""
    return "\n".join([*lines, "define i32 @main() {\n%status = call i32 @selftest()\nret i32 %status\n}"])
