#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quire::execution {

// Quantities that model families spell in different ways. One table of aliases serves the estimator and the loaders.
enum class Field { layers, hidden_size, query_heads, kv_heads, head_size, ffn_width, vocabulary, context };

// The keys that spell a field, the preferred one first.
const std::vector<std::string_view>& aliases_of(Field field);

// A model's config.json, or an object inside it. A key that holds null is absent.
class Config {
 public:
  Config(nlohmann::json object, std::string origin);
  static Config read(const std::filesystem::path& file);

  // The file's name, for messages.
  const std::string& origin() const { return origin_; }
  const nlohmann::json& json() const { return *object_; }

  // The first of the field's aliases that holds an unsigned integer. Nothing is derived from other fields,
  // except that a boolean multi_query: true gives one KV head.
  std::optional<std::uint64_t> find(Field field) const;
  // One key, if it holds an unsigned integer.
  std::optional<std::uint64_t> count(std::string_view key) const;

  // One key. A value of another type is an Error that names the key and the file.
  bool has(std::string_view key) const;
  std::optional<std::int64_t> integer(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::optional<Config> child(std::string_view key) const;
  // A single integer, or a list of them; nested lists are flattened.
  std::vector<std::int64_t> integers(std::string_view key) const;

 private:
  std::shared_ptr<const nlohmann::json> object_;
  std::string origin_;
};

}  // namespace quire::execution
