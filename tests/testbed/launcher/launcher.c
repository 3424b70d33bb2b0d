/* Runs ClickHouse's libchdb as `clickhouse local`, which serves the ports that its first query opens. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#ifdef __APPLE__
#include <util.h>
#else
#include <pty.h>
#endif

void *chdb_query_cmdline(int argc, char **argv);
const char *chdb_result_error(void *result);

static int keyboard;

/* Leaving the prompt is the only orderly way to shut it down. */
static void type_exit(int signal) {
  (void)signal;
  if (write(keyboard, "exit\r", 5) < 0) _exit(1);
}

int main(int argc, char **argv) {
  /* Unless it believes itself interactive, `clickhouse local` aborts when a client's connection breaks at the
   * wrong moment, as a killed client's does. So give it a terminal, and pass it --interactive. */
  int terminal;
  if (openpty(&keyboard, &terminal, NULL, NULL, NULL) != 0 || dup2(terminal, STDIN_FILENO) < 0) {
    perror("terminal");
    return 1;
  }
  signal(SIGTERM, type_exit);
  const char *error = chdb_result_error(chdb_query_cmdline(argc, argv));
  if (error) fprintf(stderr, "%s\n", error);
  return error != NULL;
}
