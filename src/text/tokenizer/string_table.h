#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace quire::text {

// Many short strings in one allocation: a vocabulary of std::string would take five times the memory.
class StringTable {
 public:
  void push_back(std::string_view text) {
    bytes_ += text;
    bounds_.push_back(static_cast<std::uint32_t>(bytes_.size()));
  }
  std::string_view operator[](std::size_t index) const {
    return {bytes_.data() + bounds_[index], bounds_[index + 1] - bounds_[index]};
  }
  std::size_t size() const { return bounds_.size() - 1; }

 private:
  std::string bytes_;
  std::vector<std::uint32_t> bounds_{0};
};

}  // namespace quire::text
