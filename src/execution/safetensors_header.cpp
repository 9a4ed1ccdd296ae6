#include "execution/safetensors_header.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/json_file.h"

namespace quire::execution {
namespace {

constexpr Bytes kMaxHeaderBytes = 100'000'000;  // the format's own limit
// Keeps every sum of sizes, and every count of bits, far from overflow.
constexpr Bytes kMaxTensorExtent = Bytes{1} << 50;

std::optional<std::vector<std::int64_t>> extents_in(const nlohmann::json& entry, std::string_view key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  std::vector<std::int64_t> extents;
  for (const nlohmann::json& value : *list) {
    if (!value.is_number_unsigned() || value.get<Bytes>() > kMaxTensorExtent) return std::nullopt;
    extents.push_back(value.get<std::int64_t>());
  }
  return extents;
}

TensorInfo parse_tensor(const std::string& name, const nlohmann::json& entry, Bytes data_start,
                        std::string_view origin) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) reject("{}: tensor {} has no dtype", origin, name);
  const auto bits = dtype_bits(dtype->get<std::string>());
  if (!bits) reject("{}: tensor {} has the unknown dtype {}", origin, name, dtype->dump());
  auto shape = extents_in(entry, "shape");
  if (!shape) reject("{}: tensor {} has no valid shape", origin, name);
  const auto range = extents_in(entry, "data_offsets");
  if (!range || range->size() != 2 || range->front() > range->back()) {
    reject("{}: tensor {} has no valid data_offsets", origin, name);
  }
  Bytes elements = 1;
  for (const Bytes extent : *shape) {
    if (__builtin_mul_overflow(elements, extent, &elements) || elements > kMaxTensorExtent) {
      reject("{}: tensor {} has an impossibly large shape", origin, name);
    }
  }
  const Bytes bytes = range->back() - range->front();
  if (elements * *bits != bytes * 8) {
    reject("{}: tensor {} is {} of shape [{}], which takes {} bytes, but it has {}", origin, name,
           dtype->get<std::string>(), fmt::join(*shape, ", "), elements * *bits / 8, bytes);
  }
  return {dtype->get<std::string>(), std::move(*shape), data_start + range->front(), bytes};
}

// The offset just past the last tensor.
Bytes end_of_tensors(const TensorInfos& tensors, Bytes data_start, std::string_view origin) {
  std::vector<const TensorInfos::value_type*> in_order;
  in_order.reserve(tensors.size());
  for (const auto& tensor : tensors) in_order.push_back(&tensor);
  std::ranges::sort(in_order, {},
                    [](const auto* tensor) { return std::pair(tensor->second.offset, tensor->second.bytes); });
  Bytes end = data_start;
  for (const auto* tensor : in_order) {
    if (tensor->second.offset != end) {
      reject("{}: tensor {} starts at byte {}, but what comes before it ends at {}", origin, tensor->first,
             tensor->second.offset, end);
    }
    end += tensor->second.bytes;
  }
  return end;
}

}  // namespace

std::optional<int> dtype_bits(std::string_view dtype) {
  static const std::map<std::string_view, int> kBits{
      {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"BOOL", 8},        {"U8", 8},          {"I8", 8},
      {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"I16", 16},
      {"U16", 16},    {"F16", 16},    {"BF16", 16},   {"I32", 32},        {"U32", 32},        {"F32", 32},
      {"C64", 64},    {"F64", 64},    {"I64", 64},    {"U64", 64}};
  const auto found = kBits.find(dtype);
  return found == kBits.end() ? std::nullopt : std::optional(found->second);
}

Bytes safetensors_header_bytes(std::string_view first_eight, std::string_view origin) {
  if (first_eight.size() < kSafetensorsPrefixBytes) {
    reject("{} is cut short: it has only {} bytes", origin, first_eight.size());
  }
  if (first_eight.starts_with("version ")) {
    reject("{} is a Git LFS pointer and not the weights: run `git lfs pull` in its folder", origin);
  }
  Bytes length = 0;
  for (Bytes index = 0; index < kSafetensorsPrefixBytes; ++index) {
    length |= Bytes{static_cast<unsigned char>(first_eight[index])} << (8 * index);
  }
  if (length < 2 || length > kMaxHeaderBytes) {
    reject("{} is not a safetensors file: its header would have {} bytes, and the limit is {}", origin, length,
           kMaxHeaderBytes);
  }
  return length;
}

TensorInfos parse_safetensors_header(std::string_view header_json, std::optional<Bytes> file_bytes,
                                     std::string_view origin) {
  const nlohmann::json header = parse_json_object(header_json, fmt::format("the header of {}", origin));
  const Bytes data_start = kSafetensorsPrefixBytes + header_json.size();
  TensorInfos tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") tensors.emplace(name, parse_tensor(name, entry, data_start, origin));
  }
  const Bytes end = end_of_tensors(tensors, data_start, origin);
  if (file_bytes && *file_bytes < end) {
    reject("{} is cut short: it has {} bytes, and its header describes {}. Copy it again, or `quire pull` a hub model",
           origin, *file_bytes, end);
  }
  if (file_bytes && *file_bytes > end) {
    reject("{} is too long: it has {} bytes, and its header describes {}", origin, *file_bytes, end);
  }
  return tensors;
}

}  // namespace quire::execution
