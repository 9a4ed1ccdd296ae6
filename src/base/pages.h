#pragma once

#include <cstddef>
#include <utility>

#include "base/bytes.h"

namespace quire {

Bytes page_bytes();

// Zeroed memory straight from the kernel: resident only once touched, and really returned when freed.
class Pages {
 public:
  enum class Size { normal, huge };

  Pages() = default;
  explicit Pages(Bytes bytes, Size size = Size::normal);
  Pages(Pages&& other) noexcept : data_(std::exchange(other.data_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  template <typename Element = std::byte>
  Element* data() const {
    return static_cast<Element*>(data_);
  }
  Bytes bytes() const { return bytes_; }

 private:
  void* data_ = nullptr;
  Bytes bytes_ = 0;
};

// Returns whole pages to the kernel. They stay mapped, and read as zeros.
void release_pages(std::byte* first, Bytes bytes);

}  // namespace quire
