/* A REPL for a tiny language of integers. It turns each line into IR, and keeps no table of names: Jitney's library does.
 *
 *   def NAME(A, B) = EXPRESSION     var NAME = 1, 2, 3     EXPRESSION     undo
 *
 * An expression has numbers, parameters, calls, NAME[INDEX], + - * ^, brackets, and `if A then B else C`. */
#include "check.h"
#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

typedef struct { char text[32]; } Word;
typedef struct { char text[1 << 14]; } Ir;

/* It comes along with every input that uses it, as a C++ inline function would. Only the first copy is compiled. */
static const char power[] =
    "define linkonce_odr i64 @repl.power(i64 %x, i64 %n) {\n  %more = icmp sgt i64 %n, 0\n  br i1 %more, label %again, label %done\n"
    "again:\n  %m = sub i64 %n, 1\n  %rest = call i64 @repl.power(i64 %x, i64 %m)\n  %all = mul i64 %x, %rest\n  ret i64 %all\n"
    "done:\n  ret i64 1\n}\n";

static jmp_buf prompt;
static const char *rest;
static Word defining;
static Ir body, declarations;
static int last_value;

static _Noreturn void give_up(const char *message) {
  printf("error: %s\n", message);
  longjmp(prompt, 1);
}

static void emit(Ir *ir, const char *format, ...) {
  size_t used = strlen(ir->text), room = sizeof ir->text - used;
  va_list arguments;
  va_start(arguments, format);
  size_t size = vsnprintf(ir->text + used, room, format, arguments);
  va_end(arguments);
  if (size >= room) give_up("the line is too long");
}

static void declare(const char *text) {
  if (!strstr(declarations.text, text)) emit(&declarations, "%s", text);
}

static bool eat(const char *token) {
  while (isspace((unsigned char)*rest)) rest++;
  size_t size = strlen(token);
  if (strncmp(rest, token, size) || (isalpha(*token) && isalnum((unsigned char)rest[size]))) return false;
  rest += size;
  return true;
}

static void expect(const char *token) {
  if (!eat(token)) give_up("bad syntax");
}

static Word word(void) {
  Word it;
  int size;
  if (sscanf(rest, " %24[a-z0-9]%n", it.text, &size) != 1) give_up("bad syntax");
  rest += size;
  return it;
}

static Word new_value(void) {
  Word it;
  snprintf(it.text, sizeof it.text, "%%v.%d", ++last_value);
  return it;
}

static Word expression(void);

static Word call(Word name) {
  Ir arguments = {""}, declaration = {""};
  emit(&declaration, "declare i64 @%s(", name.text);
  for (const char *comma = ""; !eat(")"); comma = ",") {
    expect(comma);
    emit(&arguments, "%s i64 %s", comma, expression().text);
    emit(&declaration, "%s i64", comma);
  }
  emit(&declaration, ")\n");
  if (strcmp(name.text, defining.text)) declare(declaration.text);
  Word result = new_value();
  emit(&body, "  %s = call i64 @%s(%s)\n", result.text, name.text, arguments.text);
  return result;
}

static Word element(Word name) {
  Ir declaration = {""};
  emit(&declaration, "@%s = external global [0 x i64]\n", name.text);
  declare(declaration.text);
  Word index = expression(), place = new_value(), result = new_value();
  expect("]");
  emit(&body, "  %s = getelementptr i64, ptr @%s, i64 %s\n", place.text, name.text, index.text);
  emit(&body, "  %s = load i64, ptr %s\n", result.text, place.text);
  return result;
}

static Word choice(void) {
  Word condition = expression(), result = new_value();
  const char *id = result.text + 1;
  emit(&body, "  %%%s.slot = alloca i64\n  switch i64 %s, label %%%s.then [i64 0, label %%%s.else]\n", id, condition.text, id, id);
  for (const char *const *side = (const char *[]){"then", "else", NULL}; *side; side++) {
    expect(*side);
    emit(&body, "%s.%s:\n", id, *side);
    emit(&body, "  store i64 %s, ptr %%%s.slot\n  br label %%%s.end\n", expression().text, id, id);
  }
  emit(&body, "%s.end:\n  %s = load i64, ptr %%%s.slot\n", id, result.text, id);
  return result;
}

static Word operand(void) {
  if (eat("if")) return choice();
  if (eat("(")) {
    Word inner = expression();
    return expect(")"), inner;
  }
  Word it = word(), parameter;
  if (isdigit(*it.text)) return it;
  if (eat("(")) return call(it);
  if (eat("[")) return element(it);
  snprintf(parameter.text, sizeof parameter.text, "%%%.24s", it.text);
  return parameter;
}

static Word operation(const char *format, Word left, Word right) {
  Word result = new_value();
  emit(&body, format, result.text, left.text, right.text);
  return result;
}

static Word factor(void) {
  Word base = operand();
  if (!eat("^")) return base;
  declare(power);
  return operation("  %s = call i64 @repl.power(i64 %s, i64 %s)\n", base, factor());
}

static Word product(void) {
  Word value = factor();
  while (eat("*")) value = operation("  %s = mul i64 %s, %s\n", value, factor());
  return value;
}

static Word expression(void) {
  for (Word value = product();;) {
    if (eat("+")) value = operation("  %s = add i64 %s, %s\n", value, product());
    else if (eat("-")) value = operation("  %s = sub i64 %s, %s\n", value, product());
    else return value;
  }
}

/* Leaves the line's IR in `body`, and says whether it is an expression. */
static bool translate(void) {
  *body.text = *declarations.text = 0;
  last_value = 0;
  bool is_expression = false;
  if (eat("var")) {
    Ir values = {""};
    Word name = word();
    int count = 0;
    expect("=");
    do emit(&values, count++ ? ", i64 %s" : "i64 %s", word().text);
    while (eat(","));
    emit(&body, "@%s = global [%d x i64] [%s]\n", name.text, count, values.text);
  } else {
    is_expression = !eat("def");
    defining = is_expression ? (Word){"repl.expression"} : word();
    emit(&body, "define i64 @%s(", defining.text);
    if (!is_expression) {
      expect("(");
      for (const char *comma = ""; !eat(")"); comma = ",") expect(comma), emit(&body, "%s i64 %%%s", comma, word().text);
      expect("=");
    }
    emit(&body, ") {\n");
    emit(&body, "  ret i64 %s\n}\n", expression().text);
  }
  expect("");
  if (*rest) give_up("bad syntax");
  emit(&body, "%s", declarations.text);
  return is_expression;
}

static bool succeeds(jitney_error *error) {
  if (!error) return true;
  printf("error: %s\n", jitney_error_message(error));
  jitney_error_free(error);
  return false;
}

static void leave_call(void) { longjmp(prompt, 1); }

/* A function has been called that is not defined. The call goes to the address that this returns. */
static uint64_t on_undefined(void *user_data, const char *function, const jitney_error *error) {
  (void)user_data, (void)function;
  printf("error: %s\n", jitney_error_message(error));
  return (uint64_t)leave_call;
}

static void evaluate(jitney_library *library) {
  static jitney_module *module;
  uint64_t address;
  if (!succeeds(jitney_library_add(library, body.text, strlen(body.text), NULL, &module))) return;
  check(jitney_module_lookup(module, "repl.expression", &address));
  if (!setjmp(prompt)) printf("%ld\n", ((long (*)(void))address)());
  check(jitney_module_remove(module));
}

static void take_line(jitney_library *library, const char *line) {
  rest = line;
  if (setjmp(prompt) || eat("#") || !*rest) return;
  if (eat("undo")) succeeds(jitney_library_undo(library));
  else if (translate()) evaluate(library);
  else succeeds(jitney_library_add(library, body.text, strlen(body.text), NULL, NULL));
}

int main(void) {
  jitney_session *session;
  jitney_caller *caller;
  check(jitney_session_new(NULL, &session));
  jitney_library *library = jitney_session_main_library(session);
  check(jitney_library_allow_redefinition(library, 16));   /* each name can go back 16 definitions */
  check(jitney_session_set_lazy_failure_handler(session, on_undefined, NULL, NULL));
  check(jitney_caller_new(session, &caller));
  for (char line[200]; fgets(line, sizeof line, stdin);) {
    take_line(library, line);
    jitney_caller_quiesce(caller);   /* at the prompt nothing is in old code, so that can go */
  }
  jitney_caller_free(caller);
  jitney_session_free(session);
}
