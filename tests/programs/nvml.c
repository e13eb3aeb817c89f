/* A stand-in for libnvidia-ml, with the calls that turno makes.
 *
 * Build it with -DGPUS='"FOLDER"'. The GPU with index N is the folder FOLDER/N, whose files are
 * read at each call: uuid, name, bus, minor, busy, used (MiB), ecc and pids. A file xid is one
 * event, and is deleted when it has been told. A file lost makes the GPU fall off the bus, and
 * FOLDER/crash makes the library crash. FOLDER/mismatch makes a fresh start fail, as after a driver upgrade.
 * The files pids and graphics list the processes that compute and that draw, each as PID[:MIB[:BUSY]].
 * DRIVER, PROCESSES and LONG_ENTRIES make it behave as another version of the driver. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS, INVALID_ARGUMENT = 2, NOT_SUPPORTED, NOT_FOUND = 6, INSUFFICIENT_SIZE, TIMEOUT = 10, GPU_IS_LOST = 15 };
enum { VERSION_MISMATCH = 18, UNKNOWN = 999 };
enum { XID_EVENT = 8, MEMORY_MIB = 46068, LISTED_MAX = 32 };

#ifndef DRIVER
#define DRIVER 550.54.14
#define PROCESSES _v3
#endif
#define QUOTE(words) #words
#define TEXT(macro) QUOTE(macro)
#define JOIN(name, version) name##version
#define VERSIONED(name, version) JOIN(name, version)

/* A handle is the index plus one. */
typedef uintptr_t Gpu;
typedef struct { char old_id[16]; unsigned domain, bus, device, device_id, subsystem_id; char id[32]; } Pci;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;
typedef struct { unsigned gpu, memory; } Rates;
typedef struct {
  unsigned pid;
  unsigned long long memory;
  unsigned instance, compute_instance;
#ifdef LONG_ENTRIES
  unsigned long long protected_memory;
#endif
} Process;
typedef struct { unsigned pid; unsigned long long time; unsigned busy, memory, encoder, decoder; } Load;
typedef struct { unsigned pid; long long memory_mib; unsigned busy; } Listed;
typedef struct { Gpu gpu; unsigned long long kind, data; unsigned instance, compute_instance; } Event;

static const char *path(Gpu gpu, const char *name) {
  static char text[4096];
  snprintf(text, sizeof text, "%s/%u/%s", GPUS, (unsigned)gpu - 1, name);
  return text;
}

static int has(Gpu gpu, const char *name) { return access(path(gpu, name), F_OK) == 0; }

static int text(Gpu gpu, const char *name, char *to, unsigned room) {
  FILE *file = fopen(path(gpu, name), "r");
  *to = 0;
  if (file) {
    if (fgets(to, room, file)) to[strcspn(to, "\n")] = 0;
    fclose(file);
  }
  return has(gpu, "lost") ? GPU_IS_LOST : SUCCESS;
}

static int number(Gpu gpu, const char *name, unsigned *to) {
  char digits[32];
  int status = text(gpu, name, digits, sizeof digits);
  *to = atoi(digits);
  return status;
}

int nvmlInit_v2(void) { return access(GPUS "/mismatch", F_OK) == 0 ? VERSION_MISMATCH : SUCCESS; }
int nvmlSystemGetDriverVersion(char *to, unsigned room) { return snprintf(to, room, TEXT(DRIVER)) < 0; }
int nvmlShutdown(void) { return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *count) {
  if (access(GPUS "/crash", F_OK) == 0) _exit(139);
  for (*count = 0; has(*count + 1, "uuid");) ++*count;
  return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu *gpu) {
  *gpu = index + 1;
  return has(*gpu, "lost") ? GPU_IS_LOST : SUCCESS;
}

int nvmlDeviceGetUUID(Gpu gpu, char *to, unsigned room) { return text(gpu, "uuid", to, room); }
int nvmlDeviceGetName(Gpu gpu, char *to, unsigned room) { return text(gpu, "name", to, room); }
int nvmlDeviceGetMinorNumber(Gpu gpu, unsigned *minor) { return has(gpu, "minor") ? number(gpu, "minor", minor) : NOT_SUPPORTED; }
int nvmlDeviceGetUtilizationRates(Gpu gpu, Rates *rates) { return number(gpu, "busy", &rates->gpu); }

int nvmlDeviceGetPciInfo_v3(Gpu gpu, Pci *pci) {
  int status = number(gpu, "bus", &pci->bus);
  snprintf(pci->id, sizeof pci->id, "00000000:%02X:00.0", pci->bus);
  return has(gpu, "bus") ? status : UNKNOWN;
}

int nvmlDeviceGetMemoryInfo_v2(Gpu gpu, Memory *memory) {
  unsigned used;
  int status = number(gpu, "used", &used);
  memory->total = (unsigned long long)MEMORY_MIB << 20;
  memory->used = (unsigned long long)used << 20;
  return memory->version == (sizeof *memory | 2 << 24) ? status : INVALID_ARGUMENT;
}

/* Without the file it is like a desktop card, which has no ECC. */
int nvmlDeviceGetTotalEccErrors(Gpu gpu, int uncorrected, int for_life, unsigned long long *count) {
  unsigned errors;
  int status = number(gpu, "ecc", &errors);
  *count = uncorrected && !for_life ? errors : 1000;
  return has(gpu, "ecc") ? status : NOT_SUPPORTED;
}

/* Reads the live processes of a file into `to`, and returns their number. */
static unsigned read_processes(Gpu gpu, const char *name, Listed to[LISTED_MAX]) {
  char words[1024];
  unsigned count = 0;
  text(gpu, name, words, sizeof words);
  for (char *word = strtok(words, " "); word && count < LISTED_MAX; word = strtok(NULL, " ")) {
    Listed listed = {0, -1, 0};
    char folder[64];
    sscanf(word, "%u:%lld:%u", &listed.pid, &listed.memory_mib, &listed.busy);
    snprintf(folder, sizeof folder, "/proc/%u", listed.pid);
    if (access(folder, F_OK) == 0) to[count++] = listed;
  }
  return count;
}

static int list_processes(Gpu gpu, const char *name, unsigned *count, Process *processes) {
  Listed listed[LISTED_MAX];
  unsigned room = *count;
  if (has(gpu, "lost")) return GPU_IS_LOST;
  *count = read_processes(gpu, name, listed);
  if (*count > room) return INSUFFICIENT_SIZE;
  for (unsigned i = 0; i < *count; i++) {
    processes[i].pid = listed[i].pid;
    processes[i].memory = listed[i].memory_mib < 0 ? -1ull : (unsigned long long)listed[i].memory_mib << 20;
  }
  return SUCCESS;
}

int VERSIONED(nvmlDeviceGetComputeRunningProcesses, PROCESSES)(Gpu gpu, unsigned *count, Process *processes) {
  return list_processes(gpu, "pids", count, processes);
}

int VERSIONED(nvmlDeviceGetGraphicsRunningProcesses, PROCESSES)(Gpu gpu, unsigned *count, Process *processes) {
  return list_processes(gpu, "graphics", count, processes);
}

/* Like the driver, it leaves out idle processes, and fails if all are idle. */
int nvmlDeviceGetProcessUtilization(Gpu gpu, Load *loads, unsigned *count, unsigned long long since) {
  Listed listed[LISTED_MAX];
  unsigned all = read_processes(gpu, "pids", listed), room = *count;
  if (!loads || room < LISTED_MAX) {
    *count = LISTED_MAX;
    return INSUFFICIENT_SIZE;
  }
  *count = 0;
  for (unsigned i = 0; i < all; i++) {
    if (listed[i].busy) loads[(*count)++] = (Load){listed[i].pid, since + 1, listed[i].busy, 0, 0, 0};
  }
  return *count ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetSupportedEventTypes(Gpu gpu, unsigned long long *kinds) {
  *kinds = XID_EVENT;
  return has(gpu, "lost") ? GPU_IS_LOST : SUCCESS;
}

/* A set is a bit for each GPU in it. */
int nvmlEventSetCreate(uint64_t **set) { return (*set = calloc(1, sizeof **set)) ? SUCCESS : INVALID_ARGUMENT; }

int nvmlEventSetFree(uint64_t *set) {
  free(set);
  return SUCCESS;
}

int nvmlDeviceRegisterEvents(Gpu gpu, unsigned long long kinds, uint64_t *set) {
  if (kinds != XID_EVENT) return NOT_SUPPORTED;
  *set |= 1ull << gpu;
  return SUCCESS;
}

int nvmlEventSetWait_v2(uint64_t *set, Event *event, unsigned wait_ms) {
  for (Gpu gpu = 1; gpu < 64; gpu++) {
    unsigned xid;
    if (!(*set >> gpu & 1)) continue;
    number(gpu, "xid", &xid);
    if (!xid) continue;
    unlink(path(gpu, "xid"));
    *event = (Event){gpu, XID_EVENT, xid, 0, 0};
    return SUCCESS;
  }
  usleep(wait_ms * 1000);
  return TIMEOUT;
}
