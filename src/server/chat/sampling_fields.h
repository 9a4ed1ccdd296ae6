#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "runtime/text/text_model.h"
#include "server/body/fields.h"
#include "tasks/generate/generation.h"

// The fields that say how tokens are drawn and when a reply ends, which all dialects spell alike.
namespace quire::server {

// A field that would change the answer, and that quire cannot honour.
struct UnsupportedField {
  const char* name;
  const char* advice = nullptr;
  double neutral = 0;  // a number that changes nothing
};

// False, an empty value and the neutral number pass, since clients send them unasked.
void refuse_unsupported(const Fields& fields, std::span<const UnsupportedField> unsupported);

// The sampling, penalties, seed and stops, over the model's defaults. The stop strings are the field `stop_name`.
tasks::GenerationRequest read_sampling(const Fields& fields, const runtime::TextModel& model,
                                       std::string_view stop_name = "stop");

// Empty when it is not given. The ways to say "no limit", 0 among them unless `takes_zero`, give more than any context.
std::optional<int> read_token_limit(const Fields& fields, bool takes_zero);

// `ids` is the field `name`, or a part of it.
Tokens read_token_ids(const Fields& fields, std::string_view name, const Json& ids, const runtime::ServedModel& model);

}  // namespace quire::server
