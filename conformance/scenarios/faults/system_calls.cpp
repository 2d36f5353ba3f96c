// With --wrap=NAME, the linker gives calls of NAME to __wrap_NAME, and __real_NAME is the original.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <memory>
#include <system_error>
#include <thread>

#include "conformance/scenarios/faults/injection.h"

#define REAL(name) __asm__("__real_" #name)
#define WRAP(name) __asm__("__wrap_" #name)

namespace plumb {
namespace {

bool fails_with(Call call, int error) {
  if (harm_to(call) == nullptr) return false;
  errno = error;
  return true;
}

// For reads and writes, which may instead get a smaller `count`.
bool transfer_fails(Call call, size_t& count) {
  const Harm* harm = harm_to(call);
  if (harm == nullptr) return false;
  if (*harm == Harm::short_count) {
    count -= count / 2;
    return false;
  }
  errno = call == Call::read ? EIO : ENOSPC;
  if (*harm == Harm::interruption) errno = EINTR;
  return true;
}

}  // namespace

using ThreadState = std::unique_ptr<std::thread::_State>;

int real_open(const char* path, int flags, ...) REAL(open64);
int real_close(int file) REAL(close);
ssize_t real_read(int file, void* to, size_t count) REAL(read);
ssize_t real_pread(int file, void* to, size_t count, off_t at) REAL(pread64);
ssize_t real_write(int file, const void* from, size_t count) REAL(write);
ssize_t real_pwrite(int file, const void* from, size_t count, off_t at) REAL(pwrite64);
int real_rename(const char* from, const char* to) REAL(rename);
int real_symlink(const char* target, const char* link) REAL(symlink);
void* real_mmap(void* at, size_t size, int access, int flags, int file, off_t offset) REAL(mmap64);
void* real_curl_handle() REAL(curl_easy_init);
void* real_curl_append(void* list, const char* line) REAL(curl_slist_append);
void real_start_thread(std::thread* thread, ThreadState state, void (*depend)())
    REAL(_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE);

int faulty_open(const char* path, int flags, ...) WRAP(open64);
int faulty_close(int file) WRAP(close);
ssize_t faulty_read(int file, void* to, size_t count) WRAP(read);
ssize_t faulty_pread(int file, void* to, size_t count, off_t at) WRAP(pread64);
ssize_t faulty_write(int file, const void* from, size_t count) WRAP(write);
ssize_t faulty_pwrite(int file, const void* from, size_t count, off_t at) WRAP(pwrite64);
int faulty_fsync(int file) WRAP(fsync);
int faulty_rename(const char* from, const char* to) WRAP(rename);
int faulty_symlink(const char* target, const char* link) WRAP(symlink);
void* faulty_mmap(void* at, size_t size, int access, int flags, int file, off_t offset)
    WRAP(mmap64);
void* faulty_curl_handle() WRAP(curl_easy_init);
void* faulty_curl_append(void* list, const char* line) WRAP(curl_slist_append);
void faulty_start_thread(std::thread* thread, ThreadState state, void (*depend)())
    WRAP(_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE);

int faulty_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const int file = fails_with(Call::open, EMFILE) ? -1 : real_open(path, flags, mode);
  if (file >= 0) count_open_files(1);
  return file;
}

// As in Linux, the descriptor is gone even if the call fails.
int faulty_close(int file) {
  const int result = real_close(file);
  count_open_files(-1);
  return fails_with(Call::close, EIO) ? -1 : result;
}

ssize_t faulty_read(int file, void* to, size_t count) {
  return transfer_fails(Call::read, count) ? -1 : real_read(file, to, count);
}

ssize_t faulty_pread(int file, void* to, size_t count, off_t at) {
  return transfer_fails(Call::read, count) ? -1 : real_pread(file, to, count, at);
}

// Standard error is spared, since it is where a failure of standard output is told.
ssize_t faulty_write(int file, const void* from, size_t count) {
  if (file != STDERR_FILENO && transfer_fails(Call::write, count)) {
    if (file == STDOUT_FILENO) note_struck_output();
    return -1;
  }
  if (!keep_output(file, {static_cast<const char*>(from), count}))
    return real_write(file, from, count);
  return static_cast<ssize_t>(count);
}

ssize_t faulty_pwrite(int file, const void* from, size_t count, off_t at) {
  return transfer_fails(Call::write, count) ? -1 : real_pwrite(file, from, count, at);
}

// Waiting for the disk would take most of a sweep's time, and no test could tell.
int faulty_fsync(int /*file*/) { return fails_with(Call::sync, EIO) ? -1 : 0; }

int faulty_rename(const char* from, const char* to) {
  return fails_with(Call::rename, EIO) ? -1 : real_rename(from, to);
}

int faulty_symlink(const char* target, const char* link) {
  return fails_with(Call::rename, EIO) ? -1 : real_symlink(target, link);
}

void* faulty_mmap(void* at, size_t size, int access, int flags, int file, off_t offset) {
  if (fails_with(Call::map, ENOMEM)) return MAP_FAILED;
  return real_mmap(at, size, access, flags, file, offset);
}

void* faulty_curl_handle() {
  return fails_with(Call::allocate, ENOMEM) ? nullptr : real_curl_handle();
}

void* faulty_curl_append(void* list, const char* line) {
  return fails_with(Call::allocate, ENOMEM) ? nullptr : real_curl_append(list, line);
}

void faulty_start_thread(std::thread* thread, ThreadState state, void (*depend)()) {
  if (fails_with(Call::start_thread, EAGAIN))
    throw std::system_error(errno, std::generic_category());
  real_start_thread(thread, std::move(state), depend);
}

}  // namespace plumb
