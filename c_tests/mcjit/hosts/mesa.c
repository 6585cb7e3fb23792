/* Draws textured, lit triangles with llvmpipe, and prints the pixels of each picture on a line.
   Given a number of seconds, it draws large frames of them for that long, and prints what timing.py describes. */
#define GL_GLEXT_PROTOTYPES
#include <GL/osmesa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SIDE = 64, TIMED_SIDE = 512, TEXELS = 32 };

static const char vertex_shader[] =
    "#version 130\n"
    "out vec3 normal, position; out vec2 place;\n"
    "void main() {\n"
    "  gl_Position = gl_ModelViewProjectionMatrix * gl_Vertex;\n"
    "  position = vec3(gl_ModelViewMatrix * gl_Vertex);\n"
    "  normal = gl_NormalMatrix * normalize(vec3(gl_Vertex.xy, 1.5));\n"
    "  place = gl_Vertex.xy * 1.3 + 0.5;\n"
    "}";

static const char lit_shader[] =
    "#version 130\n"
    "in vec3 normal, position; in vec2 place; uniform sampler2D image;\n"
    "void main() {\n"
    "  vec3 n = normalize(normal), color = vec3(0.1);\n"
    "  vec4 texel = texture(image, place);\n"
    "  for (int i = 0; i < 3; i++) {\n"
    "    vec3 light = normalize(vec3(sin(float(i) + position.x), cos(position.y), 1.0));\n"
    "    float shine = pow(max(dot(reflect(-light, n), normalize(-position)), 0.0), 12.0);\n"
    "    color += 0.3 * max(dot(n, light), 0.0) * texel.rgb + 0.1 * shine;\n"
    "  }\n"
    "  if (int(gl_FragCoord.x) % 13 == 0) discard;\n"
    "  gl_FragColor = vec4(sqrt(color), 0.8);\n"
    "}";

static unsigned char pixels[TIMED_SIDE * TIMED_SIDE * 4];

static void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

static void attach(GLuint program, GLenum kind, const char *source) {
  GLuint shader = glCreateShader(kind);
  glShaderSource(shader, 1, &source, NULL);
  glCompileShader(shader);
  glAttachShader(program, shader);
}

static GLuint make_texture(GLenum format) {
  static unsigned char texels[TEXELS][TEXELS][4];
  for (int y = 0; y < TEXELS; y++)
    for (int x = 0; x < TEXELS; x++)
      memcpy(texels[y][x], (unsigned char[]){8 * x, 8 * y, 4 * abs(2 * x - TEXELS) + 100, 255}, 4);
  GLuint texture;
  glGenTextures(1, &texture);
  glBindTexture(GL_TEXTURE_2D, texture);
  glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_LINEAR_MIPMAP_LINEAR);
  glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_WRAP_S, GL_MIRRORED_REPEAT);
  glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_WRAP_T, GL_CLAMP_TO_EDGE);
  glTexImage2D(GL_TEXTURE_2D, 0, format, TEXELS, TEXELS, 0, GL_RGBA, GL_UNSIGNED_BYTE, texels);
  glGenerateMipmap(GL_TEXTURE_2D);
  return texture;
}

static GLuint make_program(void) {
  GLuint program = glCreateProgram();
  attach(program, GL_VERTEX_SHADER, vertex_shader);
  attach(program, GL_FRAGMENT_SHADER, lit_shader);
  glLinkProgram(program);
  return program;
}

struct picture {
  const char *name;
  GLuint program, texture;
};

static void draw(const struct picture *picture) {
  static const float corners[] = {-0.9f, -0.8f, 0, 0.95f, -0.7f, -0.4f, 0.1f, 1.4f, 0.3f};
  glUseProgram(picture->program);
  glBindTexture(GL_TEXTURE_2D, picture->texture);
  glClear(GL_COLOR_BUFFER_BIT | GL_DEPTH_BUFFER_BIT);
  glVertexPointer(3, GL_FLOAT, 0, corners);
  glTexCoordPointer(2, GL_FLOAT, 3 * sizeof(float), corners);
  glDrawArrays(GL_TRIANGLES, 0, 3);
  glFinish();
  require(glGetError() == GL_NO_ERROR, picture->name);
}

static void show(const char *name) {
  int covered = 0;
  for (int i = 0; i < SIDE * SIDE; i++) covered += pixels[4 * i + 3] != 0;
  require(covered > SIDE * SIDE / 8, "the triangle shows");
  printf("%s", name);
  for (int i = 0; i < SIDE * SIDE * 4; i++) printf(" %d", pixels[i]);
  puts("");
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
  int is_timed = count > 1, side = is_timed ? TIMED_SIDE : SIDE;
  OSMesaContext context = OSMesaCreateContextExt(OSMESA_RGBA, 24, 8, 0, NULL);
  require(context && OSMesaMakeCurrent(context, pixels, GL_UNSIGNED_BYTE, side, side), "making a context");
  require(strstr((const char *)glGetString(GL_RENDERER), "llvmpipe") != NULL, "the renderer is llvmpipe");
  glMatrixMode(GL_PROJECTION);
  glFrustum(-0.5, 0.5, -0.5, 0.5, 1, 10);
  glMatrixMode(GL_MODELVIEW);
  glTranslatef(0, 0, -2.2f);
  glEnableClientState(GL_VERTEX_ARRAY);
  glEnableClientState(GL_TEXTURE_COORD_ARRAY);
  glBlendFunc(GL_SRC_ALPHA, GL_ONE_MINUS_SRC_ALPHA);
  const GLenum features[] = {GL_DEPTH_TEST, GL_BLEND, GL_TEXTURE_2D, GL_LIGHTING, GL_LIGHT0, GL_FOG};
  for (size_t i = 0; i < sizeof features / sizeof *features; i++) glEnable(features[i]);
  glFogf(GL_FOG_DENSITY, 0.2f);

  double start = now(), first = 0;
  GLuint program = make_program(), bytes = make_texture(GL_RGBA8), halves = make_texture(GL_RGBA16F);
  const struct picture pictures[] = {
      {"fixed_function", 0, bytes}, {"shaders", program, bytes}, {"half_texture", program, halves}};
  do {
    for (size_t i = 0; i < sizeof pictures / sizeof *pictures; i++) {
      draw(&pictures[i]);
      if (!is_timed) show(pictures[i].name);
    }
    if (!is_timed) break;
    if (!first) printf("%f\n", (first = now()) - start);
    printf("%f\n", now());
  } while (now() - first < atof(arguments[1]));
  OSMesaDestroyContext(context);
}
