#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "base/arithmetic.h"
#include "base/error.h"

namespace quire {

Bytes page_bytes() { return sysconf(_SC_PAGESIZE); }

Pages::Pages(Bytes bytes, Size size) : bytes_(round_up(bytes, page_bytes())) {
  if (bytes == 0) return;
  // A huge page needs an aligned address, so map a little more and trim both ends.
  const Bytes alignment = size == Size::huge ? 2 * kMiB : page_bytes();
  void* mapping = mmap(nullptr, bytes_ + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) fail(Fault::internal, "the system refused {} of memory", format_bytes(bytes));
  const auto address = reinterpret_cast<std::uintptr_t>(mapping);
  const Bytes lead = round_up(address, alignment) - address;
  data_ = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(data() + bytes_, alignment - lead);
  madvise(data_, bytes_, size == Size::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_, bytes_);
}

void release_pages(std::byte* first, Bytes bytes) { madvise(first, bytes, MADV_DONTNEED); }

}  // namespace quire
