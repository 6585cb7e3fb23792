"""IR that says something unusual means under every compiler what it means to clang and the system's linker.

Each program exits with 42 when clang builds it with optimization.
"""

import re
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compile.baseline.common import LLVM, PTR, pointer, target_lines
from compile.baseline.programs import BASELINE_WAYS, LLD, LLVM_WAYS, UNOPTIMIZED, ProgramTest
from support.harness import JITNEY, attempt, run


class Annotations(ProgramTest):
    def test_assembly_with_no_text_can_still_copy(self):
        for output in ["=rm", "=r", "=g", "=a"]:
            source = f"""int main(void) {{ volatile int start = 1; int out = start;
                __asm__ volatile("" : "{output}"(out) : "0"(42)); return out; }}"""
            self.check(self.ir("copy.c", source, "-O1"))

    def test_barriers(self):
        source = """int main(int count, char **_) { int x = 41 + count;
            __asm__ volatile("" ::: "memory"); __asm__ volatile("" : "+m"(x)); __asm__(" " :: "r"(&x)); return x; }"""
        self.check(self.ir("barriers.c", source))

    def test_sections_from_pragmas(self):
        source = """#pragma clang section bss = "zeros" data = "numbers" rodata = "fixed" text = "code"
            int none[3], some[] = {10, 20};
            const int more[] = {12};
            int own(void) { return 0; }
            #pragma clang section bss = "" data = "" rodata = "" text = ""
            #define BOUNDS(name) extern __attribute__((weak)) int __start_##name[], __stop_##name[];
            BOUNDS(zeros) BOUNDS(numbers) BOUNDS(fixed) BOUNDS(code)
            int main(void) {
              int (*volatile function)(void) = own, *volatile code = __start_code;
              if (__stop_zeros - __start_zeros != 3 || (void *)function != code) return 1;
              return __start_numbers[0] + __stop_numbers[-1] + __start_fixed[0];
            }"""
        self.check(self.ir("pragmas.c", source), needs_llvm=True)

    def test_sections_that_mean_something_by_their_names(self):
        source = r"""#define IN(name) __attribute__((section(name), used))
            IN(".text.bytes") const unsigned char code[] = {0xb8, 30, 0, 0, 0, 0xc3}; /* mov $30, %eax; ret */
            IN(".textual") int text = 1;
            IN(".bss.own") int zero;
            IN(".init_arrays") long not_a_constructor = 2;
            IN(".data.rel.rope") int *pointer = &text;
            IN(".textiles") int elsewhere(void) { return 4; }
            int main(void) {
              int (*volatile call)(void) = (int (*)(void))code;
              zero += 3, ++*pointer, pointer = &zero, not_a_constructor++;
              return call() + text + *pointer + not_a_constructor + elsewhere();
            }"""
        self.check(self.ir("names.c", source), needs_llvm=True)

    def test_a_constructor_with_a_key_runs_for_the_copy_that_wins(self):
        entry, routine = f"{{ i32, {pointer('void ()')}, {PTR} }}", pointer("void ()")
        for type_, definition in [
            ("i32", "@key = linkonce_odr global i32 0, comdat"),
            ("i32", "@key = internal global i32 0, comdat"),
            ("void ()", "define weak_odr void @key() comdat { ret void }"),
            ("void ()", "define internal void @key() comdat { ret void }"),
        ]:
            key = f"{PTR} bitcast ({pointer(type_)} @key to {PTR})"
            shared = f"""$key = comdat any
                {definition}
                @llvm.compiler.used = appending global [1 x {PTR}] [{key}], section "llvm.metadata"
                @llvm.global_ctors = appending global [2 x {entry}]
                  [{entry} {{ i32 65535, {routine} @start, {key} }}, {entry} {{ i32 200, {routine} @start, {key} }}]
                @llvm.global_dtors = appending global [1 x {entry}] [{entry} {{ i32 65535, {routine} @start, {key} }}]
                declare void @count()
                declare i32 @getpid(...)
                define internal void @start() comdat($key) {{
                  call i32 (...) @getpid({key})
                  call void @count()
                  ret void
                }}"""
            main = 'int puts(), runs; void count(void) { puts("ran"), runs++; } int main(void) { return 40 + runs; }'
            with self.subTest(definition):
                files = [self.ir("a.ll", shared), self.ir("b.ll", shared), self.compile("main.c", main)]
                self.check(*files)
                # The system's linker must make the same of the baseline compiler's objects.
                run(JITNEY, "compile", "--compiler", "baseline", "--no-fallback", "a.ll", "-o", "a.o")
                self.check("a.o", "a.o", "b.ll", "main.o")

    def test_an_entry_of_zeros_ends_the_constructors(self):
        """clang's own code generator crashes on it, so there is no oracle."""
        entry, routine = f"{{ i32, {pointer('void ()')}, {PTR} }}", pointer("void ()")
        source = f"""@llvm.global_ctors = appending global [2 x {entry}]
              [{entry} {{ i32 1, {routine} @start, {PTR} null }}, {entry} zeroinitializer]
            declare void @exit(i32)
            define void @start() {{ call void @exit(i32 42)  ret void }}
            define i32 @main() {{ ret i32 1 }}"""
        for way in [*BASELINE_WAYS, *LLVM_WAYS]:
            self.assertEqual(attempt(JITNEY, "run", *way, self.ir("zeros.ll", source)).returncode, 42, way)

    def test_a_trap_can_be_a_call(self):
        for trap in ["__builtin_trap()", "volatile int most = ~0u >> 1; most++"]:
            source = f"void exit(int); void trapped(void) {{ exit(42); }} int main(void) {{ {trap}; return 1; }}"
            flags = ["-ftrap-function=trapped", "-fsanitize=signed-integer-overflow", "-fsanitize-trap=all"]
            self.check(self.ir("trap.c", source, *UNOPTIMIZED, *flags), needs_llvm=True)

    def test_a_personality_sees_a_frame_that_has_no_landing_pad(self):
        frames = f"""declare i32 @personality(...)
            declare i32 @raise_one()
            define i32 @frame() noinline personality {pointer("i32 (...)")} @personality {{
              %code = call i32 @raise_one()
              %more = add i32 %code, 1
              ret i32 %more
            }}"""
        main = """#include <unwind.h>
            static struct _Unwind_Exception exception;
            static int visits;
            int frame(void);
            int raise_one(void) { return _Unwind_RaiseException(&exception); }
            int personality(void) { return visits++, _URC_CONTINUE_UNWIND; }
            int main(void) { while (visits < 42 && frame() && visits); return visits; }"""
        self.check(self.ir("frames.ll", frames), self.compile("main.c", main))

    def test_a_callee_that_saves_no_register(self):
        callee = """define void @wreck() "no_callee_saved_registers" {
              call void asm sideeffect "xorl %ebx, %ebx", "~{rbx}"()
              ret void
            }"""
        caller = """declare void @wreck() "no_callee_saved_registers"
            define i32 @middle() noinline { call void @wreck()  ret i32 0 }"""
        main = """int middle(void);
            int main(void) { register int kept __asm__("ebx") = 42; __asm__ volatile("" : "+r"(kept));
              middle(); __asm__ volatile("" : "+r"(kept)); return kept; }"""
        files = [self.ir("callee.ll", callee), self.ir("caller.ll", caller), self.compile("main.c", main, "-O1")]
        self.check(*files, needs_llvm=True)

    def test_what_is_not_known_is_left_to_llvm(self):
        main = "define i32 @main() {{ {} ret i32 42 }}\ndeclare i32 @rand() {}\ndeclare void @llvm.donothing()\n{}"
        use = f"load volatile i32, {pointer('i32')} @variable"
        for cause, source in {
            "the attribute 'of_a_callee'": main.format("call i32 @rand()", '"of_a_callee"', ""),
            "the attribute 'of_a_call'": main.format('call i32 @rand() "of_a_call"', "", ""),
            "the attribute 'of_an_intrinsic'": main.format('call void @llvm.donothing() "of_an_intrinsic"', "", ""),
            "the attribute 'byval'": main.format('call "byval" i32 @rand()', "", ""),
            "the attribute 'of_a_variable'": main.format(use, "", '@variable = global i32 0 "of_a_variable"'),
            "the operand bundle 'novel'": main.format('call i32 @rand() [ "novel"() ]', "", ""),
            "the metadata 'novel'": main.format(use, "", "@variable = global i32 0, !novel !{}"),
            "the property 'partition'": main.format(use, "", '@variable = global i32 0, partition "other"'),
            "the section '.novel'": main.format(use, "", '@variable = global i32 0, section ".novel"'),
        }.items():
            result = attempt(JITNEY, "run", "--compiler", "baseline", "--no-fallback", self.ir("novel.ll", source))
            self.assertIn(cause, result.stderr)

    def test_what_the_baseline_compiler_takes_makes_no_difference_to_llvm_either(self):
        """LLVM's own list of attributes, each of which is either refused or leaves LLVM's code as it is."""
        # The baseline compiler always does what these ask for, or they allow LLVM something that it has no use for.
        honoured = {
            "minsize",
            "nonlazybind",
            "noredzone",
            "nounwind",
            "optsize",
            "returns_twice",
            "signext",
            "ssp",
            "sspreq",
            "sspstrong",
            "zeroext",
        }
        template = """declare i32 @callee(i8 {1}, {2}) {0}
            define i32 @function(i8 {1} %x, {2} %y) noinline {0} {{
              %room = alloca [5000 x i8]
              %start = getelementptr [5000 x i8], [5000 x i8]* %room, i32 0, i32 0
              %result = call i32 @callee(i8 {1} %x, {2} %start)
              ret i32 %result
            }}"""
        definitions = Path(run(f"llvm-config-{LLVM}", "--includedir").strip(), "llvm/IR/Attributes.td").read_text()
        names = re.findall(r'EnumAttr<\s*"(\w+)"', definitions)
        places = [(name, "", PTR) for name in names] + [("", name, PTR) for name in names]
        places += [("", "", f"{PTR} {name}") for name in names]
        places += [(f'"{name}"="true"', "", PTR) for name in re.findall(r'StrBoolAttr<"([\w-]+)"', definitions)]

        def code(place):
            source = target_lines() + template.format(*place)
            taken = attempt(JITNEY, "compile", "--compiler=baseline", "--no-fallback", "-", "-o/dev/null", input=source)
            # A promise that is out of place is nothing to the baseline compiler, and an error to LLVM.
            return taken.returncode == 0 and attempt(f"llc-{LLVM}", "-O0", input=source).stdout

        plain = code(("", "", PTR))
        with ThreadPoolExecutor(2) as pool:
            taken = {place: text for place, text in zip(places, pool.map(code, places), strict=True) if text}
        self.assertGreater(len(taken), 40)
        changing = {(place[0] or place[1] or place[2]).split()[-1] for place, text in taken.items() if text != plain}
        self.assertLessEqual(changing, honoured)


class DeadBranches(ProgramTest):
    CONDITIONS = [
        "__builtin_constant_p(x) && x > 100",
        "__builtin_expect(__builtin_constant_p(x) && x > 100, 0)",
        "__builtin_constant_p(x) ? x < 0 : 0",
        "(__builtin_constant_p(x) + 3) * 5 / 2 % 4 != 3",
        "(long)__builtin_object_size(p, 0) >= 0",
        "__builtin_constant_p(x) - 1 >> 2 > -1",
    ]

    def test_the_dead_side_may_name_what_does_not_exist(self):
        checks = "".join(f"if ({it}) nowhere{n}(missing++);\n" for n, it in enumerate(self.CONDITIONS))
        declared = ", ".join(f"nowhere{n}(int)" for n in range(len(self.CONDITIONS)))
        source = f"""void {declared}; extern int missing;
            static inline __attribute__((always_inline)) void complain(void) {{ nowhere0(0); }}
            static inline __attribute__((always_inline)) int checked(int x, char *p) {{
              if (__builtin_constant_p(x)) complain();
              {checks}
              switch (__builtin_constant_p(x)) {{ case 0: break; case 1: while (x) nowhere0(x--); default: missing++; }}
              return x;
            }}
            int main(int count, char **names) {{
              volatile int sum = 0;
              for (volatile int round = 0; round < 42; round++) sum += checked(count, *names);
              return sum;
            }}"""
        self.check(self.ir("dead.c", source))

    def test_literal_conditions(self):
        source = """declare void @nowhere()
            define i32 @main(i32 %count) {
            entry:
              br i1 false, label %dead, label %choose
            dead:
              %round = phi i32 [0, %entry], [1, %dead], [2, %choose]
              call void @nowhere()
              %again = icmp eq i32 %round, %count
              br i1 %again, label %dead, label %end
            choose:
              switch i128 18446744073709551616, label %dead [i128 18446744073709551616, label %end]
            end:
              %result = phi i32 [%round, %dead], [41, %choose]
              %sum = add i32 %result, %count
              ret i32 %sum
            }"""
        self.check(self.ir("literal.ll", source))
        # No pass touches such a function, but the optimizing code generator drops its dead blocks.
        simple = """declare void @nowhere()
            define i32 @main() noinline optnone {
              br i1 false, label %dead, label %end
            dead:
              call void @nowhere()
              br label %end
            end:
              ret i32 42
            }"""
        self.check(self.ir("optnone.ll", simple))

    def test_a_loop_that_is_entered_only_in_the_middle(self):
        for first, second in [("top", "middle"), ("middle", "top")]:
            for condition in ["true", "false"]:
                source = f"""define i32 @main() {{
                    entry:
                      br i1 {condition}, label %{first}, label %{second}
                    top:
                      %count = phi i32 [0, %entry], [%next, %middle]
                      br label %middle
                    middle:
                      %before = phi i32 [0, %entry], [%count, %top]
                      %next = add i32 %before, 1
                      %more = icmp ult i32 %next, 42
                      br i1 %more, label %top, label %end
                    end:
                      ret i32 %next
                    }}"""
                self.check(self.ir("loop.ll", source), needs_llvm=True)


class AvailableExternally(ProgramTest):
    INLINE = """inline int one(void) { return 1; }
        inline int step(int x) { return x + one(); }
        static int apply(int (*function)(int), int x) { return function(x); }
        int main(int count, char **_) {
          volatile int x = count - 1;
          for (int round = 0; round < 21; round++) x = apply(step, step(x));
          return x;
        }"""
    USER = """define available_externally i32 @which() noinline { ret i32 1 }
        declare i32 @is_which(i32 ()*)
        define i32 @main() {
          %called = call i32 @which()
          %compared = call i32 @is_which(i32 ()* @which)
          %sum = add i32 %called, %compared
          ret i32 %sum
        }"""
    DEFINER = "int which(void) { return 41; }"
    COMPARER = """int which(void) __attribute__((weak));
        int is_which(int (*given)(void)) { return which ? given == which : given() == 41; }"""
    # An optimizer may use either definition.
    UNOPTIMIZED_WAYS = [[], ["--lazy"], ["--compiler", "baseline"], ["--compiler", "llvm", "-O0"]]

    def test_an_inline_function_of_c_with_no_external_definition(self):
        self.check(self.ir("inline.c", self.INLINE))

    def test_each_module_has_its_own_copy(self):
        other = self.ir("other.c", "inline int one(void) { return 1; } int other(void) { return one(); }")
        self.check(self.ir("inline.c", self.INLINE), other)

    def test_a_copy_is_offered_to_nobody(self):
        needy = self.compile("needy.c", "int one(void); int needy(void) { return one(); }")
        for way in self.UNOPTIMIZED_WAYS:
            result = attempt(JITNEY, "run", *way, self.ir("inline.c", self.INLINE), needy)
            self.assertIn("undefined symbol 'one'", result.stderr, way)

    def test_any_other_definition_prevails(self):
        definer, comparer = self.compile("definer.c", self.DEFINER, "-fPIC"), self.compile("comparer.c", self.COMPARER)
        run("ar", "rcs", "libdefiner.a", definer)
        run("gcc", "-shared", definer, "-o", "libdefiner.so")
        for other in [definer, self.ir("definer.c", self.DEFINER), "libdefiner.a", f"{self.folder}/libdefiner.so"]:
            with self.subTest(other):
                self.check(self.ir("user.ll", self.USER), comparer, other, oracle=["-O0"], ways=self.UNOPTIMIZED_WAYS)

    def test_one_that_is_always_inlined_is_what_its_calls_mean(self):
        inline = "extern inline __attribute__((always_inline, gnu_inline))"
        source = f"""{inline} int getpagesize(void) {{ return 2; }}
            {inline} int getuid(void) {{ return getpagesize() - 1; }}
            int main(void) {{
              volatile int sum = 0;
              for (int round = 0; round < 14; round++) sum += getpagesize() + getuid();
              return sum;
            }}"""
        self.check(self.ir("calls.c", source))
        source = f"""{inline} int getpagesize(void) {{ return 42; }}
            int (*volatile real)(void) = getpagesize;
            int main(void) {{ return real() > 42 ? getpagesize() : 1; }}"""
        self.check(self.ir("address.c", source), needs_llvm=True)
        # This cannot be inlined, so its call of itself is one of the definition elsewhere.
        source = """define available_externally i32 @toupper(i32 %letter) alwaysinline {
              %upper = call i32 @toupper(i32 %letter)
              ret i32 %upper
            }
            define i32 @main(i32 %count) {
              %letter = add i32 %count, 41
              %upper = call i32 @toupper(i32 %letter)
              ret i32 %upper
            }"""
        # An optimizer makes a loop of it, and tiering optimizes what the baseline compiler refuses.
        ways = [way for way in self.UNOPTIMIZED_WAYS if "--compiler" in way]
        self.check(self.ir("itself.ll", source), oracle=["-O0"], ways=ways)

    def test_a_copy_is_no_key_for_a_constructor(self):
        entry, routine = f"{{ i32, {pointer('void ()')}, {PTR} }}", pointer("void ()")
        source = f"""@key = available_externally constant i8 0
            @result = global i32 40
            @llvm.global_ctors = appending global [2 x {entry}]
              [{entry} {{ i32 1, {routine} @step, {PTR} @key }}, {entry} {{ i32 2, {routine} @step, {PTR} null }}]
            define void @step() {{
              %before = load volatile i32, {pointer("i32")} @result
              %after = add i32 %before, 2
              store i32 %after, {pointer("i32")} @result
              ret void
            }}
            define i32 @main() {{ %result = load i32, {pointer("i32")} @result  ret i32 %result }}"""
        self.check(self.ir("key.ll", source), oracle=["-O0"], ways=self.UNOPTIMIZED_WAYS)

    def test_a_constant_member_with_no_definition(self):
        source = """struct Limits { static constexpr int most = 42; };
            static const int &lesser(const int &a, const int &b) { return a < b ? a : b; }
            int main(int count, char **) { return lesser(Limits::most, count + 50); }"""
        self.check(self.ir("member.cpp", source, "-std=c++14", *UNOPTIMIZED))

    def test_strings_do_not_need_llvm(self):
        source = """#include <string>
            int main(int count, char **) {
              std::string text;
              while (text.size() < 42) text += std::string(count, 'x').substr(0, 1);
              return text.find('y') == text.npos ? text.size() : 1;
            }"""
        for standard in ["-std=c++17", "-std=c++20"]:
            self.check(self.ir("strings.cpp", source, standard, *UNOPTIMIZED))


class LinkTimeOptimization(ProgramTest):
    SHAPES = """struct Shape { virtual int sides() { return 1; } virtual int corners() { return 2; } };
        namespace { struct Many : Shape { int sides() override { return 40; } }; }
        int main() { Shape *volatile shape = new Many; return shape->sides() + shape->corners(); }"""

    def test_what_clang_writes(self):
        for flags in [
            "-O1 -flto=thin -fwhole-program-vtables -fsplit-lto-unit",
            "-O0 -g -flto=thin -fwhole-program-vtables -fsplit-lto-unit -fvisibility=hidden",
            "-O2 -flto=full -fwhole-program-vtables",
            "-O1 -flto=full -fvirtual-function-elimination -fvisibility=hidden",
        ]:
            with self.subTest(flags):
                # By this name it goes straight to the linker, since clang 14 cannot compile a file of two modules.
                file = Path(self.ir("shapes.cpp", self.SHAPES, *flags.split())).replace("shapes.o")
                self.check(file, needs_llvm=True, oracle=LLD)

    def test_a_check_of_control_flow_is_refused_rather_than_dropped(self):
        flags = ["-O1", "-flto", "-fvisibility=hidden", "-fsanitize=cfi-vcall", "-fno-sanitize-ignorelist"]
        self.check_refused(self.ir("shapes.cpp", self.SHAPES, *flags), "-fsanitize=cfi")

    def test_files_that_were_joined(self):
        def join(*sources):
            files = [self.ir(f"part{n}.cpp", source, "-O0") for n, source in enumerate(sources)]
            run(f"llvm-cat-{LLVM}", "-b", *files, "-o", "joined.bc")
            return "joined.bc"

        own = "static int own() {{ return {}; }} "
        joined = join(
            own.format(40) + "int other(); int main() { return own() + other(); }",
            own.format(2) + "int other() { return own(); }",
        )
        for way in [*BASELINE_WAYS, *LLVM_WAYS]:
            self.assertEqual(attempt(JITNEY, "run", *way, joined).returncode, 42, way)
        self.check_refused(join("int twice = 1;", "int twice = 2;"), "'twice'")


unittest.main()
