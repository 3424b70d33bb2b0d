package native

// librdkafka allocates every reply and every unpacked batch anew. By default glibc
// gives such blocks back to the kernel at once, and each page faults in again. It
// also keeps an arena, with its own peak, for nearly every broker's thread. This
// runs before any thread starts. Whoever tunes glibc by its variables is obeyed.

/*
#include <malloc.h>
#include <stdlib.h>

__attribute__((constructor)) static void sluice_tune_malloc(void) {
#ifdef __GLIBC__
	if (getenv("GLIBC_TUNABLES")) return;
	if (!getenv("MALLOC_ARENA_MAX")) mallopt(M_ARENA_MAX, 2);
	if (!getenv("MALLOC_MMAP_THRESHOLD_")) mallopt(M_MMAP_THRESHOLD, 8 << 20);
	if (!getenv("MALLOC_TRIM_THRESHOLD_")) mallopt(M_TRIM_THRESHOLD, 32 << 20);
#endif
}
*/
import "C"
