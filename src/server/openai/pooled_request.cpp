#include "server/openai/pooled_request.h"

#include <algorithm>
#include <limits>
#include <map>

#include "base/ascii.h"
#include "runtime/service.h"
#include "tasks/embed/pooled_vectors.h"

namespace quire::server {
namespace {

using Excess = runtime::LengthRule::Excess;

// Above this, formatting a reply can keep a worker for long.
constexpr std::size_t kLongReplyValues = 1 << 16;

// A boolean as Ollama, Jina, Voyage and TEI take it, or one of Cohere's words.
std::optional<Excess> read_truncate(const Fields& fields, std::string_view name) {
  static const std::map<std::string, Excess> kByWord{{"none", Excess::refuse},
                                                     {"end", Excess::drop_end},
                                                     {"start", Excess::drop_start},
                                                     {"average", Excess::further_windows}};
  const Json* value = fields.find(name);
  if (value == nullptr) return std::nullopt;
  if (value->is_boolean()) return value->get<bool>() ? Excess::drop_end : Excess::refuse;
  const auto word = value->is_string() ? kByWord.find(lower_case(value->get<std::string>())) : kByWord.end();
  if (word == kByWord.end())
    fields.refuse(name, R"(must be true, false, "END", "START", "NONE" or "AVERAGE", not )" + describe(*value));
  return word->second;
}

bool cuts_on_the_left(const Fields& fields, std::string_view name) {
  const std::string side = lower_case(fields.text(name).value_or("right"));
  if (side != "left" && side != "right") fields.refuse(name, R"(must be "left" or "right")");
  return side == "left";
}

}  // namespace

runtime::LengthRule read_length_rule(const Call& call, const Fields& fields, const runtime::PooledModel& model,
                                     Excess unasked) {
  int limit = call.engine_request().longest_sequence(model.index);
  std::optional<Excess> asked = read_truncate(fields, "truncate");
  if (!asked) asked = read_truncate(fields, "truncation");
  // vLLM's, in which -1 stands for the model's limit.
  if (const auto tokens = fields.integer("truncate_prompt_tokens", -1, std::numeric_limits<int>::max())) {
    if (*tokens == 0) fields.refuse("truncate_prompt_tokens", "must be positive, or -1 for the model's limit");
    if (*tokens > 0) limit = std::min(limit, static_cast<int>(*tokens));
    if (!asked) asked = Excess::drop_end;
  }
  const bool on_the_left =
      cuts_on_the_left(fields, "truncation_side") || cuts_on_the_left(fields, "truncation_direction");
  if (on_the_left && asked == Excess::drop_end) asked = Excess::drop_start;
  return {.limit = limit, .excess = asked.value_or(unasked)};
}

void PooledInputs::add(runtime::FittedInput fitted, const std::string& param, std::string_view subject) {
  if (fitted.windows.empty()) {
    throw Error(Fault::invalid,
                fmt::format(R"({} has {} tokens, and {} takes at most {}: shorten it, or send "truncate": true)",
                            subject, fitted.uncut_length, model_.name, rule_.limit),
                param, "context_length_exceeded");
  }
  const Bytes bytes = tasks::pooled_vectors_bytes(model_, fitted.windows);
  call_.reserve(bytes);
  bytes_ += bytes;
  for (runtime::EncoderInput& window : fitted.windows) {
    tokens_ += std::ssize(window.tokens);
    windows_.push_back(std::move(window));
  }
}

Prepared PooledInputs::prepare(Reply reply, Bytes reply_bytes) && {
  const auto longest = std::ranges::max_element(windows_, {}, [](const auto& window) { return window.tokens.size(); });
  call_.claim_kv(static_cast<int>(longest->tokens.size()), /*reply=*/0);
  // The body is let go before the work starts, and the inputs are part of the cost.
  call_.release_reserved();
  auto start = [&model = model_, windows = std::move(windows_), tokens = tokens_,
                reply = std::move(reply)](const ExchangePtr& exchange) mutable {
    exchange->count({.prompt_tokens = tokens});
    // The engine's thread may not touch a spool, so even a failure is passed on.
    auto done = [exchange, reply = std::move(reply)](tasks::PooledVectors vectors) mutable {
      const bool is_long = vectors.values.size() > kLongReplyValues;
      auto answer = [exchange, reply = std::move(reply), vectors = std::move(vectors)] {
        if (vectors.error) return exchange->fail(*vectors.error);
        try {
          exchange->count({.cached_tokens = vectors.cached_tokens});
          reply(*exchange, vectors.values);
        } catch (const std::exception& error) {
          exchange->fail(as_error(error));
        }
      };
      exchange->service().post(std::move(answer), is_long);
    };
    tasks::compute_vectors(model, exchange->engine_request(), std::move(windows), std::move(done));
  };
  return {.cost = bytes_ + reply_bytes, .start = std::move(start)};
}

std::string pooled_usage(std::int64_t tokens) {
  return fmt::format(R"({{"prompt_tokens":{0},"total_tokens":{0}}})", tokens);
}

}  // namespace quire::server
