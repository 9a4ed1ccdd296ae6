#include <random>
#include <stdexcept>

#include "fuzz/target.h"
#include "text/grammar/schema/matcher.h"
#include "text/recorded.h"

namespace quire::fuzz {

std::vector<std::string> seeds() {
  std::vector<std::string> schemas;
  for (const char* file : {"schemas.json", "schema_subsets.json"}) {
    for (const auto& example : testing::recorded(file)) schemas.push_back(example["schema"].dump());
  }
  return schemas;
}

// Writes a random reply, which must never get stuck and must be JSON when it ends.
void run(std::string_view input) {
  constexpr std::size_t kReplyBytes = 48;
  const auto schema = nlohmann::ordered_json::parse(input, nullptr, /*allow_exceptions=*/false);
  if (schema.is_discarded()) return;
  text::schema::Allowance allowance;
  const text::schema::Rules rules = text::schema::compile_schema(schema, allowance);
  std::minstd_rand random(input.size());
  std::string reply;
  for (text::schema::Readings readings = text::schema::before_text(); reply.size() < kReplyBytes;) {
    if (is_whole(rules, readings)) {
      if (!nlohmann::ordered_json::accept(reply)) throw std::logic_error("not JSON: " + reply);
      return;
    }
    text::schema::Readings next;
    reply += static_cast<char>(random());
    for (int tries = 0; (next = after_byte(rules, readings, reply.back())).empty(); ++tries) {
      if (tries == 256) throw std::logic_error("a dead end: " + reply);
      reply.back() = static_cast<char>(reply.back() + 1);
    }
    readings = std::move(next);
  }
}

}  // namespace quire::fuzz
