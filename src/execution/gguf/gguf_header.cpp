#include "execution/gguf/gguf_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "execution/gguf/ggml_type.h"

namespace quire::execution {
namespace {

// Each is several times what a published file has.
constexpr Bytes kMostGgufHeaderBytes = 64 * kMiB;
constexpr std::uint64_t kMostGgufEntries = 65'536;  // of keys, and of tensors
constexpr std::uint64_t kLongestGgufList = 1 << 22;
constexpr std::uint64_t kLongestGgufName = 1024;
constexpr int kDeepestGgufList = 4;
constexpr std::uint64_t kLargestDimension = INT32_MAX;
constexpr std::uint32_t kMostDimensions = 4;
constexpr Bytes kFirstReadBytes = 16 * kKiB;
constexpr std::int64_t kDefaultAlignment = 32;

enum GgufType : std::uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, list, u64, i64, f64 };
constexpr std::array<Bytes, 13> kGgufTypeBytes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

bool is_gguf_number(std::uint32_t type) { return type != boolean && type != string && type != list; }
bool is_gguf_integer(std::uint32_t type) { return is_gguf_number(type) && type != f32 && type != f64; }
bool is_gguf_text(std::uint32_t type) { return type == string; }

template <typename Number>
Number stored_number(const std::string& bytes, Bytes offset) {
  Number number;
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

// What people are handed in place of a GGUF file.
std::string_view foreign_kind(std::string_view start) {
  if (start.starts_with("version https://git-lfs")) return ": it is a Git LFS pointer, so run `git lfs pull`";
  if (start.starts_with("lmgg") || start.starts_with("fmgg") || start.starts_with("tjgg")) {
    return ": it is in the older GGML format";
  }
  if (start.starts_with('<')) return ": it looks like a web page, so download the file again";
  if (start.starts_with("PK")) return ": it is a zip archive, such as a PyTorch checkpoint";
  if (start.size() > 8 && start[8] == '{') return ": it looks like safetensors, so give the folder that holds it";
  return "";
}

}  // namespace

class GgufHeader::Parser {
 public:
  Parser(GgufHeader& header, Bytes file_bytes, const ReadBytes& read)
      : header_(header), origin_(header.origin_), file_bytes_(file_bytes), read_(read) {}

  void parse() {
    check_magic_and_version();
    const std::uint64_t tensors = count("tensors", kMostGgufEntries);
    const std::uint64_t keys = count("keys", kMostGgufEntries);
    for (std::uint64_t key = 0; key < keys; ++key) read_entry();
    for (std::uint64_t tensor = 0; tensor < tensors; ++tensor) read_tensor();
    header_.bytes_.resize(at_);
    place_tensors();
  }

 private:
  // Returns where they start in the header's bytes.
  Bytes take(Bytes count) {
    if (count > file_bytes_ - at_)
      reject("{} is cut short or damaged: its header runs past its {} bytes", origin_, file_bytes_);
    if (count > kMostGgufHeaderBytes - at_)
      reject("{} has a header above {}", origin_, format_bytes(kMostGgufHeaderBytes));
    std::string& bytes = header_.bytes_;
    if (at_ + count > bytes.size()) {
      const Bytes end = std::min(file_bytes_, std::max({at_ + count, bytes.size() * 3 / 2, kFirstReadBytes}));
      bytes += read_(bytes.size(), end - bytes.size());
      if (bytes.size() != end) reject("{} changed while it was being read", origin_);
    }
    const Bytes start = at_;
    at_ += count;
    return start;
  }

  template <typename Number>
  Number next() {
    const Bytes offset = take(sizeof(Number));
    return stored_number<Number>(header_.bytes_, offset);
  }

  std::uint64_t count(std::string_view of, std::uint64_t most) {
    const auto claimed = next<std::uint64_t>();
    if (claimed > most) reject("{} is damaged: it claims {} {}, and the most is {}", origin_, claimed, of, most);
    return claimed;
  }

  std::string name() {
    const std::uint64_t length = count("bytes in a name", kLongestGgufName);
    const Bytes offset = take(length);
    return header_.bytes_.substr(offset, length);
  }

  void check_magic_and_version() {
    if (file_bytes_ == 0) reject("{} is empty", origin_);
    take(std::min<Bytes>(4, file_bytes_));
    if (!header_.bytes_.starts_with("GGUF")) reject("{} is not a GGUF file{}", origin_, foreign_kind(header_.bytes_));
    const auto version = next<std::uint32_t>();
    if (version != 0 && version % 65'536 == 0)
      reject("{} is a big-endian GGUF file, and quire reads little-endian ones", origin_);
    if (version != 2 && version != 3)
      reject("{} is GGUF version {}, and quire reads versions 2 and 3", origin_, version);
  }

  std::uint32_t value_type() {
    const auto type = next<std::uint32_t>();
    if (type >= kGgufTypeBytes.size()) reject("{} is damaged: a value has the unknown type {}", origin_, type);
    return type;
  }

  Value read_value(std::uint32_t type, int depth) {
    Value value{.type = type, .is_list = type == list, .count = 1};
    if (value.is_list) {
      if (depth == kDeepestGgufList) reject("{} nests lists deeper than {} levels", origin_, kDeepestGgufList);
      value.type = value_type();
      value.count = count("entries in a list", kLongestGgufList);
    }
    value.offset = take(value.count * kGgufTypeBytes[value.type]);
    for (std::uint64_t index = 0; value.type == string && index < value.count; ++index) take(next<std::uint64_t>());
    for (std::uint64_t index = 0; value.type == list && index < value.count; ++index) read_value(list, depth + 1);
    return value;
  }

  void read_entry() {
    const std::string key = name();
    const bool is_new = header_.values_.emplace(key, read_value(value_type(), 0)).second;
    if (!is_new) reject("{} is damaged: it has the key {:?} twice", origin_, key);
  }

  void read_tensor() {
    const std::string tensor = name();
    const auto dimensions = next<std::uint32_t>();
    if (dimensions == 0 || dimensions > kMostDimensions)
      reject("{} is damaged: {:?} has {} dimensions", origin_, tensor, dimensions);
    TensorInfo info{};
    for (std::uint32_t dimension = 0; dimension < dimensions; ++dimension) {
      const auto size = next<std::uint64_t>();
      if (size == 0 || size > kLargestDimension)
        reject("{} is damaged: {:?} has a dimension of {}", origin_, tensor, size);
      info.shape.insert(info.shape.begin(), static_cast<std::int64_t>(size));
    }
    const auto id = next<std::uint32_t>();
    const GgmlType* type = find_ggml_type(id);
    if (type == nullptr) {
      reject("{}: {:?} has the type {}, which quire does not know. It may be a fork's own, or a withdrawn one", origin_,
             tensor, id);
    }
    if (info.shape.back() % type->block_values != 0) {
      reject("{} is damaged: the rows of {:?} are not whole blocks of {}", origin_, tensor, type->name);
    }
    info.dtype = type->name;
    info.bytes = info.shape.back() / type->block_values * type->block_bytes;
    for (std::size_t outer = 0; outer + 1 < info.shape.size(); ++outer) {
      if (__builtin_mul_overflow(info.bytes, info.shape[outer], &info.bytes))
        reject("{} is damaged: {:?} is impossibly large", origin_, tensor);
    }
    info.offset = next<std::uint64_t>();
    const bool is_new = header_.tensors_.emplace(tensor, std::move(info)).second;
    if (!is_new) reject("{} is damaged: it has the tensor {:?} twice", origin_, tensor);
  }

  // Offsets are stored from the start of the data.
  void place_tensors() {
    const std::int64_t alignment = header_.integer("general.alignment").value_or(kDefaultAlignment);
    if (alignment <= 0 || !std::has_single_bit(static_cast<std::uint64_t>(alignment))) {
      reject("{} is damaged: its alignment of {} is not a power of two", origin_, alignment);
    }
    const Bytes data = round_up(at_, static_cast<Bytes>(alignment));
    const Bytes room = file_bytes_ - std::min(data, file_bytes_);
    std::vector<TensorInfos::value_type*> in_order;
    for (auto& entry : header_.tensors_) in_order.push_back(&entry);
    std::ranges::sort(in_order, {}, [](const auto* entry) { return entry->second.offset; });
    Bytes end = 0;
    for (auto* entry : in_order) {
      auto& [tensor, info] = *entry;
      if (info.offset > room || info.bytes > room - info.offset) {
        reject("{} is cut short: it ends after {} bytes, before the end of {:?}. Download it again", origin_,
               file_bytes_, tensor);
      }
      if (info.offset < end) reject("{} is damaged: {:?} overlaps another tensor", origin_, tensor);
      if (info.offset % alignment != 0) reject("{} is damaged: {:?} is not aligned", origin_, tensor);
      end = info.offset + info.bytes;
      info.offset += data;
    }
  }

  GgufHeader& header_;
  const std::string& origin_;
  const Bytes file_bytes_;
  const ReadBytes& read_;
  Bytes at_ = 0;
};

GgufHeader::GgufHeader(std::string origin, Bytes file_bytes, const ReadBytes& read) : origin_(std::move(origin)) {
  Parser(*this, file_bytes, read).parse();
}

const GgufHeader::Value* GgufHeader::find(std::string_view key, bool is_list, bool (*fits)(std::uint32_t type),
                                          const char* wanted) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return nullptr;
  if (found->second.is_list != is_list || !fits(found->second.type))
    reject("{}: {:?} must be {}", origin_, key, wanted);
  return &found->second;
}

double GgufHeader::number_at(const Value& value, std::uint64_t index) const {
  const Bytes offset = value.offset + index * kGgufTypeBytes[value.type];
  const auto as = [&]<typename Number>(Number) { return static_cast<double>(stored_number<Number>(bytes_, offset)); };
  switch (value.type) {
    case i8:
      return as(std::int8_t{});
    case u16:
      return as(std::uint16_t{});
    case i16:
      return as(std::int16_t{});
    case u32:
      return as(std::uint32_t{});
    case i32:
      return as(std::int32_t{});
    case f32:
      return as(float{});
    case u64:
      return as(std::uint64_t{});
    case i64:
      return as(std::int64_t{});
    case f64:
      return as(double{});
    default:
      return as(std::uint8_t{});
  }
}

std::optional<std::int64_t> GgufHeader::integer(std::string_view key) const {
  constexpr double kLargestExact = 0x1p53;
  const Value* value = find(key, /*is_list=*/false, is_gguf_integer, "a whole number");
  if (value == nullptr) return std::nullopt;
  const double number = number_at(*value, 0);
  if (std::abs(number) > kLargestExact) reject("{}: {:?} is impossibly large", origin_, key);
  return static_cast<std::int64_t>(number);
}

std::optional<double> GgufHeader::number(std::string_view key) const {
  const Value* value = find(key, /*is_list=*/false, is_gguf_number, "a number");
  if (value == nullptr) return std::nullopt;
  if (!std::isfinite(number_at(*value, 0))) reject("{}: {:?} must be a finite number", origin_, key);
  return number_at(*value, 0);
}

std::optional<bool> GgufHeader::flag(std::string_view key) const {
  const Value* value = find(
      key, /*is_list=*/false, [](std::uint32_t type) { return type == boolean; }, "true or false");
  return value == nullptr ? std::nullopt : std::optional(number_at(*value, 0) != 0);
}

std::optional<std::string> GgufHeader::text(std::string_view key) const {
  const Value* value = find(key, /*is_list=*/false, is_gguf_text, "a string");
  if (value == nullptr) return std::nullopt;
  return bytes_.substr(value->offset + sizeof(std::uint64_t), stored_number<std::uint64_t>(bytes_, value->offset));
}

bool GgufHeader::is_list(std::string_view key) const {
  const auto found = values_.find(key);
  return found != values_.end() && found->second.is_list;
}

std::vector<double> GgufHeader::numbers(std::string_view key) const {
  const auto is_number_or_flag = [](std::uint32_t type) { return is_gguf_number(type) || type == boolean; };
  const Value* value = find(key, /*is_list=*/true, is_number_or_flag, "a list of numbers");
  std::vector<double> numbers(value == nullptr ? 0 : value->count);
  for (std::size_t index = 0; index < numbers.size(); ++index) numbers[index] = number_at(*value, index);
  return numbers;
}

std::vector<std::string_view> GgufHeader::texts(std::string_view key) const {
  const Value* value = find(key, /*is_list=*/true, is_gguf_text, "a list of strings");
  if (value == nullptr) return {};
  std::vector<std::string_view> texts(value->count);
  Bytes offset = value->offset;
  for (std::string_view& text : texts) {
    text =
        std::string_view(bytes_).substr(offset + sizeof(std::uint64_t), stored_number<std::uint64_t>(bytes_, offset));
    offset += sizeof(std::uint64_t) + text.size();
  }
  return texts;
}

}  // namespace quire::execution
