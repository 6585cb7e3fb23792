"""Shuffles, masks and masked accesses give LLVM's results. See `baseline_vectors.py`, whose options these share."""

import unittest

from compile.baseline.common import seeds
from compile.baseline.rows import width
from compile.baseline.vectors import (
    FLOATS,
    INTEGERS,
    LENGTHS,
    VectorTest,
    constant,
    join,
    shuffle_indices,
    suffix,
    vector,
)


def bitcasts(case, source):
    size = case.count * width(source)
    targets = [vector(size // width(it), it) for it in ["i1", *INTEGERS, "i128", *FLOATS] if size % width(it) == 0]
    for target in [
        *case.rng.sample(targets, min(2, len(targets))),
        f"i{size}",
        *{32: ["float"], 64: ["double"]}.get(size, []),
    ]:
        type_ = case.of(source)
        if size <= 1024 and (size % 8 == 0 or size < 16):  # LLVM 22 crashes on some others.
            yield case.function([source], target, f"bitcast {type_} %a to {target}", exact=True)
            yield case.function(
                [(target, case.operand(source)[1])], type_, f"bitcast {target} %a to {type_}", exact=True
            )


def masks(case, element):
    rng, mask, type_ = case.rng, case.of("i1"), case.of(element)
    (first, make_m), (second, make_n) = case.mask("m", "a"), case.mask("n", "b")
    name = rng.choice(["and", "or", "xor", "add", "sub", "mul", "icmp eq", "icmp ult"])
    yield case.function([first, second], mask, f"{make_m}{make_n}%r = {name} {mask} %m, %n")
    yield case.function(
        [first, second], mask, f"{make_m}{make_n}%r = select {mask} %m, {mask} %n, {mask} {case.constant('i1')}"
    )
    for condition in [f"{mask} %m", f"{mask} {case.constant('i1')}", "i1 %d"]:
        other = rng.choice(["%c", "%c", "zeroinitializer"])
        body = f"{make_m}%r = select {condition}, {type_} %b, {type_} {other}"
        yield case.function([first, element, element, case.scalar("i1")], type_, body, exact=True)
    yield case.function([first], f"i{case.count}", f"{make_m}%r = bitcast {mask} %m to i{case.count}")
    name = rng.choice(["and", "or", "xor", "add", "mul", "smin", "smax", "umin", "umax"])
    mostly_alike = (
        case.of(first),
        lambda: join(
            first,
            case.lanes(
                first,
                (lambda: 0)
                if rng.random() < 0.4
                else (lambda: (1 << width(first)) - 1)
                if rng.random() < 0.7
                else None,
            ),
        ),
    )
    yield case.function(
        [mostly_alike], "i1", f"{make_m}%r = call i1 @llvm.vector.reduce.{name}.v{case.count}i1({mask} %m)"
    )


def elements(case, element):
    rng, type_ = case.rng, case.of(element)
    index, stir = case.scalar("i32", lambda: rng.randrange(case.count)), f"%v = freeze {type_} %a\n"
    for position in ["%c", rng.randrange(case.count), rng.randrange(case.count)]:
        operands, value = [element, case.scalar(element), index], rng.choice(["%b", "%b", "zeroinitializer"])
        # A store in between keeps the element from being loaded alone.
        stir += "fence seq_cst\n" * (rng.random() < 0.7)
        yield case.function(operands, element, f"{stir}%r = extractelement {type_} %v, i32 {position}", exact=True)
        whole = rng.choice(["%a", "%a", case.constant(element)])
        body = f"%r = insertelement {type_} {whole}, {element} {value}, i32 {position}"
        yield case.function(operands, type_, body, exact=True)


def shuffles(case, element):
    rng, type_ = case.rng, case.of(element)
    for _ in range(12):
        length = rng.choice([case.count] * 4 + [2 * case.count, max(1, case.count // 2), rng.choice(LENGTHS)])
        indices, result = shuffle_indices(rng, case.count, length), vector(length, element)
        kept = [rng.random() < 0.8 for _ in indices] if rng.random() < 0.3 else [True] * length
        listed = constant("i32", [index if keep else None for index, keep in zip(indices, kept, strict=True)])
        other = rng.choice(["%b"] * 5 + ["zeroinitializer", case.constant(element)])
        body = "fence seq_cst\n" * (rng.random() < 0.6)
        body += f"%s = shufflevector {type_} %a, {type_} {other}, {vector(length, 'i32')} {listed}\n"
        defined = f"{vector(length, 'i1')} {constant('i1', map(int, kept))}"
        body += f"%r = select {defined}, {result} %s, {result} zeroinitializer"
        yield case.function([element] * 2, result, body, exact=True)


def interleaving(case, element):
    """Operand %a is an array of structures, whose fields are taken apart and put back in another order."""
    rng, count, type_ = case.rng, case.count, case.of(element)

    def shuffle(result, source, first, second, indices):
        indices = list(indices)
        if rng.random() < 0.05:
            indices[rng.randrange(len(indices))] = 0
        listed = f"{vector(len(indices), 'i32')} {constant('i32', indices)}"
        return f"{result} = shufflevector {source} {first}, {source} {second}, {listed}"

    for ways in [2, 3, 4, rng.choice([2, 3, 4, 5])]:
        whole, double = vector(ways * count, element), vector(2 * count, element)
        lines = [f"%w = load {whole}, ptr %a.place, align 1"]
        lines += [shuffle(f"%f{it}", whole, "%w", "poison", range(it, ways * count, ways)) for it in range(ways)]
        if rng.random() < 0.4:
            lines.insert(rng.choice([1, 2]), f"store {type_} %b, ptr %a.place, align 1")
        fields = [rng.choice([*(f"%f{it}" for it in range(ways)), "%b", case.constant(element)]) for _ in range(4)]
        lines += [shuffle(f"%g{it}", type_, *fields[2 * it : 2 * it + 2], range(2 * count)) for it in range(2)]
        starts = [rng.choice([count * it] * 6 + [rng.randrange(3 * count)]) for it in (0, 1, 2, 3, 0)[:ways]]
        lines.append(shuffle("%s", double, "%g0", "%g1", (start + it for it in range(count) for start in starts)))
        lines += [f"store {whole} %s, ptr %a.place, align 1", f"%r = load {whole}, ptr %a.place, align 1"]
        array = whole, lambda ways=ways: join(element, [it for _ in range(ways) for it in case.lanes(element)])
        yield case.function([array, element], whole, "\n".join(lines), exact=True)


def masked_accesses(case, element):
    """The memory is operand %b. A lane outside the mask has a null pointer if it has its own."""
    rng, type_, mask, pointers = case.rng, case.of(element), case.of("i1"), case.of("ptr")
    (first, make), index = case.mask("m", "a"), rng.choice(INTEGERS)
    operands = [first, element, element, case.operand(index, lambda: rng.randrange(case.count))]
    name, kept = suffix(case.count, element), rng.choice(["%c", "%c", "zeroinitializer"])
    make += rng.choice([
        f"%all = getelementptr {element}, ptr %b.place, {case.of(index)} %d\n",
        f"%all = getelementptr [9 x {element}], ptr %b.place, i64 0, {case.of(index)} %d\n",
        f"%p = getelementptr {{i32, [0 x {element}]}}, ptr %b.place, i32 0, i32 1, {case.of(index)} %d\n"
        f"%q = getelementptr i8, {pointers} %p, i8 -{max(4, width(element) // 8)}\n"
        f"%all = select {mask} %m, {pointers} %q, {pointers} zeroinitializer\n",
    ])  # fmt: skip
    for callee, place in [
        (f"load.{name}.p0", "ptr %b.place"),
        (f"expandload.{name}", "ptr %b.place"),
        (f"gather.{name}.v{case.count}p0", f"{pointers} %all"),
    ]:
        body = f"{make}%r = call {type_} @llvm.masked.{callee}({place}, {mask} %m, {type_} {kept})"
        yield case.function(operands, type_, body, exact=True)
    longer = vector(case.count + 1, element)
    for callee, place in [
        (f"store.{name}.p0", "ptr %b.place"),
        (f"compressstore.{name}", "ptr %b.place"),
        (f"scatter.{name}.v{case.count}p0", f"{pointers} %all"),
    ]:
        body = f"{make}call void @llvm.masked.{callee}({type_} %c, {place}, {mask} %m)\n"
        body += f"%r = load {longer}, ptr %b.place, align 1"
        yield case.function(operands, longer, body, exact=True)


class Moves(VectorTest):
    seeds = seeds(1)

    def test_bitcasts(self):
        self.check(bitcasts, ["i1", *INTEGERS, "float"])

    def test_masks(self):
        self.check(masks, [*INTEGERS, "half", *FLOATS])

    def test_elements(self):
        self.check(elements, ["i1", *INTEGERS, *FLOATS])

    def test_shuffles(self):
        self.check(shuffles, ["i1", *INTEGERS, "float"], samples=2)

    def test_interleaving(self):
        self.check(interleaving, [*INTEGERS, "float"], samples=2, lengths=[2, 4, 8, 16, 16])

    def test_long_vectors(self):
        for family in (masks, elements, shuffles):
            self.check(family, ["i8"], lengths=[96, 128])

    def test_masked_accesses(self):
        self.check(masked_accesses, [*INTEGERS, *FLOATS])


unittest.main()
