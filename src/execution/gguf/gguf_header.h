#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "execution/tensor_info.h"

namespace quire::execution {

// All of a GGUF file that comes before its tensors' data. Every refusal is an Error that names the file.
class GgufHeader {
 public:
  // Gives `count` bytes of the file from `offset` on.
  using ReadBytes = std::function<std::string(Bytes offset, Bytes count)>;

  // Reads little more than the header. Each tensor is then known to lie in the file, and on no other.
  GgufHeader(std::string origin, Bytes file_bytes, const ReadBytes& read);

  const std::string& origin() const { return origin_; }
  // Under the file's own names.
  const TensorInfos& tensors() const { return tensors_; }

  bool has(std::string_view key) const { return values_.contains(key); }
  // Each is empty if the key is absent, and an Error if it holds another type.
  std::optional<std::int64_t> integer(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  bool is_list(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;          // with 1 for true and 0 for false
  std::vector<std::string_view> texts(std::string_view key) const;  // into this header

 private:
  class Parser;

  // One value is a list of one.
  struct Value {
    std::uint32_t type;  // of each element
    bool is_list;
    std::uint64_t count;
    Bytes offset;  // in bytes_
  };

  const Value* find(std::string_view key, bool is_list, bool (*fits)(std::uint32_t type), const char* wanted) const;
  double number_at(const Value& value, std::uint64_t index) const;

  std::string origin_;
  std::string bytes_;
  std::map<std::string, Value, std::less<>> values_;
  TensorInfos tensors_;
};

}  // namespace quire::execution
