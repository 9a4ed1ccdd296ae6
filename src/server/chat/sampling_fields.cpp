#include "server/chat/sampling_fields.h"

#include <charconv>
#include <limits>

#include "server/http/http.h"
#include "server/limits.h"

namespace quire::server {
namespace {

constexpr int kLargestCount = 1'000'000'000;

bool changes_nothing(const Json& value, double neutral) {
  if (value.is_number()) return value.get<double>() == neutral;
  if (value.is_boolean()) return !value.get<bool>();
  return value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
}

std::vector<std::string> read_stop(const Fields& fields, std::string_view name) {
  std::vector<std::string> stop;
  const Json* value = fields.find(name);
  if (value == nullptr) return stop;
  if (value->size() > kMaxStopStrings) fields.refuse(name, fmt::format("has more than {} strings", kMaxStopStrings));
  // A single value iterates as itself.
  for (const Json& item : *value) {
    if (value->is_object() || !item.is_string()) fields.refuse(name, "must be a string or an array of strings");
    const auto& text = item.get_ref<const std::string&>();
    if (text.size() > kMaxStopBytes) fields.refuse(name, fmt::format("has a string above {} bytes", kMaxStopBytes));
    if (!text.empty()) stop.push_back(text);
  }
  return stop;
}

// `penalties` holds the defaults.
sampling::Penalties read_penalties(const Fields& fields, const runtime::TextModel& model,
                                   sampling::Penalties penalties) {
  penalties.frequency = fields.number("frequency_penalty", -2, 2).value_or(penalties.frequency);
  penalties.presence = fields.number("presence_penalty", -2, 2).value_or(penalties.presence);
  const char* repetition = fields.find("repetition_penalty") != nullptr ? "repetition_penalty" : "repeat_penalty";
  penalties.repetition = fields.number(repetition, 0.01, 100).value_or(penalties.repetition);
  const std::optional<Fields> bias = fields.object("logit_bias");
  if (!bias) return penalties;
  for (const auto& entry : bias->json().items()) {
    const std::string& key = entry.key();
    Token token = -1;
    const bool whole = std::from_chars(key.data(), key.data() + key.size(), token).ptr == key.data() + key.size();
    if (!whole || token < 0 || token >= model.vocabulary) {
      fields.refuse("logit_bias", fmt::format("has the key '{}', which is not a token id from 0 to {}",
                                              excerpt(key, 40), model.vocabulary - 1));
    }
    if (const auto amount = bias->number(key, -100, 100)) penalties.bias[token] = *amount;
  }
  return penalties;
}

std::optional<std::uint64_t> read_seed(const Fields& fields) {
  using Range = std::numeric_limits<std::int64_t>;
  const Json* seed = fields.find("seed");
  if (seed != nullptr && seed->is_number_unsigned()) return seed->get<std::uint64_t>();
  return fields.integer("seed", Range::min(), Range::max());
}

std::optional<int> read_one_token_limit(const Fields& fields, std::string_view name, bool takes_zero) {
  const Json* value = fields.find(name);
  if (value == nullptr) return std::nullopt;
  const bool is_huge = *value == "inf" || (value->is_number() && value->get<double>() >= kLargestCount);
  // To llama.cpp and Ollama, -2 is "until the context is full".
  const bool is_sentinel = *value == -1 || (*value == -2 && name.ends_with("_predict")) || (*value == 0 && !takes_zero);
  if (is_huge || is_sentinel) return kLargestCount;
  const std::optional<std::int64_t> count = as_integer(*value);
  if (!count || *count < 0)
    fields.refuse(name, "must be a count of tokens, or -1 for no limit, not " + describe(*value));
  return count;
}

}  // namespace

void refuse_unsupported(const Fields& fields, std::span<const UnsupportedField> unsupported) {
  for (const UnsupportedField& field : unsupported) {
    const Json* value = fields.find(field.name);
    if (value == nullptr || changes_nothing(*value, field.neutral)) continue;
    fields.refuse(field.name, field.advice ? fmt::format("is not supported: {}", field.advice) : "is not supported");
  }
}

tasks::GenerationRequest read_sampling(const Fields& fields, const runtime::TextModel& model,
                                       std::string_view stop_name) {
  tasks::GenerationRequest request;
  sampling::Sampling& sampling = request.sampling;
  // The model's own default beats this one, which a client cannot know.
  sampling.temperature = fields.number("fallback_temperature", 0, 2).value_or(sampling.temperature);
  tasks::apply_sampling_defaults(model, request);
  sampling.temperature = fields.number("temperature", 0, 2).value_or(sampling.temperature);
  sampling.top_p = fields.number("top_p", 0, 1).value_or(sampling.top_p);
  sampling.min_p = fields.number("min_p", 0, 1).value_or(sampling.min_p);
  // Clients of other servers send 0 or -1 for no limit.
  if (const auto top_k = fields.integer("top_k", -1, kLargestCount)) sampling.top_k = top_k > 0 ? top_k : std::nullopt;
  request.penalties = read_penalties(fields, model, request.penalties);
  request.seed = read_seed(fields);
  request.stop = read_stop(fields, stop_name);
  if (const Json* ids = fields.find("stop_token_ids")) {
    request.extra_end_tokens = read_token_ids(fields, "stop_token_ids", *ids, model);
    if (ids->size() > kMaxStopStrings) {
      fields.refuse("stop_token_ids", fmt::format("has more than {} ids", kMaxStopStrings));
    }
  }
  request.ignore_eos = fields.boolean("ignore_eos").value_or(false);
  return request;
}

std::optional<int> read_token_limit(const Fields& fields, bool takes_zero) {
  std::optional<int> limit;
  // OpenAI's two names, then those of other servers. The first wins, and all are checked.
  for (const char* name :
       {"max_completion_tokens", "max_tokens", "max_output_tokens", "max_new_tokens", "n_predict", "num_predict"}) {
    const std::optional<int> given = read_one_token_limit(fields, name, takes_zero);
    if (!limit) limit = given;
  }
  return limit;
}

Tokens read_token_ids(const Fields& fields, std::string_view name, const Json& ids, const runtime::ServedModel& model) {
  if (!ids.is_array()) fields.refuse(name, "must be an array of token ids, not " + describe(ids));
  Tokens tokens;
  tokens.reserve(ids.size());
  for (const Json& id : ids) {
    const std::int64_t token = as_integer(id).value_or(-1);
    if (token < 0 || token >= model.vocabulary) {
      fields.refuse(name,
                    fmt::format("holds {}, which is not a token id from 0 to {}", describe(id), model.vocabulary - 1));
    }
    tokens.push_back(static_cast<Token>(token));
  }
  return tokens;
}

}  // namespace quire::server
