#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "execution/gguf/gguf_header.h"

namespace quire::execution {

// Turns a GGUF model's metadata into a config.json. Its keys are given without the architecture's name.
class GgufConfigWriter {
 public:
  explicit GgufConfigWriter(std::span<const GgufHeader> parts);

  const std::string& architecture() const { return architecture_; }
  const std::string& origin() const { return header_.origin(); }
  const TensorInfo* tensor(const std::string& name) const;

  std::optional<std::int64_t> integer(std::string_view name) const { return header_.integer(key(name)); }
  std::optional<double> number(std::string_view name) const { return header_.number(key(name)); }
  std::optional<bool> flag(std::string_view name) const { return header_.flag(key(name)); }
  bool is_list(std::string_view name) const { return header_.is_list(key(name)); }
  // [layer], from a list or from one value for all. Empty without the key.
  std::vector<std::uint64_t> per_layer(std::string_view name) const;
  int layers() const;

  void copy_count(std::string_view from, const char* to, bool required = false);
  void copy_number(std::string_view from, const char* to);
  // What every architecture has. For one that quire `runs`, a missing size is an Error.
  void write_shape(bool runs);
  // What every architecture with RMS norms and a rotary embedding has.
  void write_rotary();

  nlohmann::json json = nlohmann::json::object();

 private:
  std::string key(std::string_view name) const;
  void write_rope_scaling();

  std::span<const GgufHeader> parts_;
  const GgufHeader& header_;
  std::string architecture_;
};

// An architecture that quire runs.
struct GgufArchitecture {
  const char* model_type;
  void (*write)(GgufConfigWriter& writer);  // all but the shape
};

// Null for any other.
const GgufArchitecture* find_gguf_architecture(std::string_view name);

}  // namespace quire::execution
