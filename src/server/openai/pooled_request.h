#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/embedding/pooled_model.h"
#include "server/body/fields.h"
#include "server/http/call.h"

// What /v1/embeddings and /v1/rerank share.
namespace quire::server {

inline constexpr std::size_t kMaxPooledInputs = 2048;

// From the fields in which clients ask for a cut. `unasked` applies if the request has none of them.
runtime::LengthRule read_length_rule(const Call& call, const Fields& fields, const runtime::PooledModel& model,
                                     runtime::LengthRule::Excess unasked);

// A request's inputs, gathered in order.
class PooledInputs {
 public:
  PooledInputs(Call& call, const runtime::PooledModel& model, runtime::LengthRule rule)
      : call_(call), model_(model), rule_(rule) {}

  // Refuses an input that the rule has refused. `param` is its field, and `subject` what the error calls it.
  void add(runtime::FittedInput fitted, const std::string& param, std::string_view subject);

  std::int64_t tokens() const { return tokens_; }

  // Writes the reply, on a worker, from the vectors of all windows: [window][the model's dimensions].
  using Reply = std::function<void(Exchange& exchange, std::span<const float> vectors)>;
  // `reply_bytes` is what `reply` holds and takes.
  Prepared prepare(Reply reply, Bytes reply_bytes) &&;

 private:
  Call& call_;
  const runtime::PooledModel& model_;
  const runtime::LengthRule rule_;
  std::vector<runtime::EncoderInput> windows_;
  std::int64_t tokens_ = 0;
  Bytes bytes_ = 0;
};

// The `usage` of a reply, as JSON.
std::string pooled_usage(std::int64_t tokens);

}  // namespace quire::server
