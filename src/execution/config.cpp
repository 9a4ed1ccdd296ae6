#include "execution/config.h"

#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/json_file.h"

namespace quire::execution {
namespace {

const nlohmann::json* member_of(const nlohmann::json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

bool is_int64(const nlohmann::json& value) {
  constexpr std::uint64_t kLargest = std::numeric_limits<std::int64_t>::max();
  return value.is_number_integer() && !(value.is_number_unsigned() && value.get<std::uint64_t>() > kLargest);
}

[[noreturn]] void reject_type(const Config& config, std::string_view key, std::string_view wanted,
                              const nlohmann::json& value) {
  reject("{}: {} must be {}, not {:.60}", config.origin(), key, wanted, value.dump(-1, ' ', /*ensure_ascii=*/true));
}

template <typename Value, typename Test>
std::optional<Value> typed_member(const Config& config, std::string_view key, std::string_view wanted, Test fits) {
  const nlohmann::json* value = member_of(config.json(), key);
  if (value == nullptr) return std::nullopt;
  if (!std::invoke(fits, *value)) reject_type(config, key, wanted, *value);
  return value->get<Value>();
}

void flatten_integers(const Config& config, std::string_view key, const nlohmann::json& value,
                      std::vector<std::int64_t>& out) {
  if (value.is_array()) {
    for (const nlohmann::json& element : value) flatten_integers(config, key, element, out);
  } else if (is_int64(value)) {
    out.push_back(value.get<std::int64_t>());
  } else {
    reject_type(config, key, "an integer or a list of integers", value);
  }
}

}  // namespace

const std::vector<std::string_view>& aliases_of(Field field) {
  // In the order of the enumeration.
  static const std::array<std::vector<std::string_view>, 8> kAliases{{
      {"num_hidden_layers", "n_layers", "num_layers", "n_layer"},
      {"hidden_size", "d_model", "dim", "model_dim", "n_embd", "n_embed"},
      {"num_attention_heads", "num_heads", "n_heads", "n_head"},
      {"num_key_value_heads", "num_kv_heads", "n_kv_heads", "n_head_kv", "multi_query_group_num"},
      {"head_dim", "head_size", "kv_channels", "d_kv", "attention_head_dim"},
      {"intermediate_size", "ffn_dim", "ffn_hidden_size", "n_inner", "d_ff"},
      {"vocab_size", "padded_vocab_size", "n_vocab"},
      {"max_position_embeddings", "n_positions", "max_target_positions", "seq_length", "max_seq_len", "n_ctx"},
  }};
  return kAliases.at(static_cast<std::size_t>(field));
}

Config::Config(nlohmann::json object, std::string origin)
    : object_(std::make_shared<const nlohmann::json>(std::move(object))), origin_(std::move(origin)) {
  if (!object_->is_object()) reject("{} must hold a JSON object, not {}", origin_, object_->type_name());
}

Config Config::read(const std::filesystem::path& file) { return {read_json_object(file), file}; }

std::optional<std::uint64_t> Config::count(std::string_view key) const {
  const nlohmann::json* value = member_of(*object_, key);
  if (value == nullptr || !value->is_number_integer()) return std::nullopt;
  if (!value->is_number_unsigned() && value->get<std::int64_t>() < 0) return std::nullopt;
  return value->get<std::uint64_t>();
}

std::optional<std::uint64_t> Config::find(Field field) const {
  for (const std::string_view key : aliases_of(field)) {
    if (const auto value = count(key)) return value;
  }
  const nlohmann::json* multi_query = member_of(*object_, "multi_query");
  if (field == Field::kv_heads && multi_query != nullptr && *multi_query == true) return 1;
  return std::nullopt;
}

bool Config::has(std::string_view key) const { return member_of(*object_, key) != nullptr; }

std::optional<std::int64_t> Config::integer(std::string_view key) const {
  return typed_member<std::int64_t>(*this, key, "an integer", is_int64);
}

std::optional<double> Config::number(std::string_view key) const {
  return typed_member<double>(*this, key, "a number", &nlohmann::json::is_number);
}

std::optional<bool> Config::flag(std::string_view key) const {
  return typed_member<bool>(*this, key, "true or false", &nlohmann::json::is_boolean);
}

std::optional<std::string> Config::text(std::string_view key) const {
  return typed_member<std::string>(*this, key, "a string", &nlohmann::json::is_string);
}

std::optional<Config> Config::child(std::string_view key) const {
  const nlohmann::json* value = member_of(*object_, key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) reject_type(*this, key, "an object", *value);
  return Config(*value, fmt::format("{} ({})", origin_, key));
}

std::vector<std::int64_t> Config::integers(std::string_view key) const {
  std::vector<std::int64_t> values;
  if (const nlohmann::json* value = member_of(*object_, key)) flatten_integers(*this, key, *value, values);
  return values;
}

}  // namespace quire::execution
