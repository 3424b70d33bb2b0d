/* Runs ClickHouse's libchdb 26.7.3 (linux-x64) as a server whose Replicated tables work.
 *
 * The library holds the whole replication engine, but `clickhouse local` leaves out four steps of a server's
 * start. This program makes up for them in its own memory; the engine itself runs unchanged. The offsets are
 * those of one build, so it refuses any other.
 *
 * The configuration must list two hosts, 127.0.0.1 and then 127.0.0.2. At http_port the first serves queries,
 * and the second serves parts to other replicas.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pty.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *chdb_query_cmdline(int argc, char **argv);
const char *chdb_result_error(void *result);

enum {
  GET_INTERSERVER_ADDRESS = 0x1417c9c0, /* Context::getInterserverIOAddress */
  CREATE_HANDLER_FACTORY = 0x18395cc0,  /* createHandlerFactory */
  FACTORY_CALL = 0xf117ff6,             /* its call in LocalServer::startServers */
  HAS_KEEPER = 0x11e7808f,              /* where attachSystemTablesServer keeps its has_zookeeper */
  SERVER_UUID = 0x228a3a48,             /* ServerUUID::server_uuid */
  PADDING = 0x1793e7d0,                 /* unused bytes between two functions */
  HOST = 0x150, PORT = 0x168, SCHEME = 0x170, CREDENTIALS = 0x1b0, /* fields of the shared context */
};

static char *library;
static uint16_t http_port;
static int keyboard;

static void fail(const char *why) {
  fprintf(stderr, "replica: %s\n", why);
  exit(1);
}

/* libc++ keeps a short string in place, with its length in the last of 24 bytes. */
static void set_string(char *string, const char *text) {
  strcpy(string, text);
  string[23] = (char)strlen(text);
}

static void *interserver_address(char *result, char **context) {
  static char nobody[48]; /* an empty user and password */
  static struct { char current[48], *begin, *end, *capacity; } no_credentials = {{0}, nobody, nobody + 48, nobody + 48};
  char *shared = *context;
  set_string(shared + HOST, "127.0.0.2");
  *(uint16_t *)(shared + PORT) = http_port;
  set_string(shared + SCHEME, "http");
  *(void **)(shared + CREDENTIALS) = &no_credentials;
  return memcpy(result, shared + HOST, 26);
}

typedef struct { void *object, *count; } shared_ptr;

/* It is called once for each listen_host. */
static shared_ptr handler_factory(void *server, void *config, void *metrics, const void *name, void *key) {
  static int calls;
  static const struct { const char *text; uint64_t length, capacity; } interserver = {
      "InterserverIOHTTPHandler-factory", 32, 1ULL << 63 | 48};
  shared_ptr (*create)(void *, void *, void *, const void *, void *) = (void *)(library + CREATE_HANDLER_FACTORY);
  return create(server, config, metrics, calls++ % 2 ? (const void *)&interserver : name, key);
}

static void patch(long offset, const char *expected, const void *code, size_t size) {
  char *at = library + offset, *page = (char *)((uintptr_t)at & ~4095UL);
  if (memcmp(at, expected, strlen(expected)) != 0) fail("this is not libchdb 26.7.3-stable.1 for linux-x64");
  if (mprotect(page, 8192, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) fail("cannot write to the library's code");
  memcpy(at, code, size);
}

static void jump(long offset, const char *expected, void *to) {
  char code[14] = {0xff, 0x25}; /* jmp *0(%rip) */
  memcpy(code + 6, &to, sizeof to);
  patch(offset, expected, code, sizeof code);
}

/* Leaving the prompt is the only orderly way to shut it down. */
static void type_exit(int signal) {
  (void)signal;
  if (write(keyboard, "exit\r", 5) < 0) _exit(1);
}

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) sscanf(argv[i], "--http_port=%hu", &http_port);
  if (http_port == 0) fail("give --http_port=N");
  Dl_info info;
  if (!dladdr(dlsym(RTLD_NEXT, "chdb_query_cmdline"), &info)) fail("libchdb is not loaded");
  library = info.dli_fbase;

  int32_t to_padding = PADDING - (FACTORY_CALL + 5);
  char call[5] = {0xe8};
  memcpy(call + 1, &to_padding, sizeof to_padding);
  jump(GET_INTERSERVER_ADDRESS, "\x41\x56\x53\x48\x83\xec\x48\x4c\x8b\x36", interserver_address);
  jump(PADDING, "\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc", handler_factory);
  patch(FACTORY_CALL, "\xe8", call, sizeof call);
  patch(HAS_KEEPER, "\x44\x89\x64\x24\x54", "\xc6\x44\x24\x54\x01", 5); /* movb $1, 0x54(%rsp) */
  uint64_t uuid[2] = {0x5e4e400000004000, 0x8000000000000000 | http_port}; /* the same after a restart */
  memcpy(library + SERVER_UUID, uuid, sizeof uuid);

  /* Unless it believes itself interactive, `clickhouse local` aborts when a client's connection breaks. */
  int terminal;
  if (openpty(&keyboard, &terminal, NULL, NULL, NULL) != 0 || dup2(terminal, STDIN_FILENO) < 0) fail("no terminal");
  signal(SIGTERM, type_exit);
  const char *error = chdb_result_error(chdb_query_cmdline(argc, argv));
  if (error) fail(error);
}
