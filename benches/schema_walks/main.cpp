// usage: schema_walks REPLIES < SCHEMAS
// Reads a JSON schema from each line, and answers with a line of JSON: why it is refused, or random replies to it.
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>
#include <optional>
#include <random>
#include <string>

#include "base/error.h"
#include "text/grammar/schema/matcher.h"

namespace {

using nlohmann::ordered_json;
namespace schema = quire::text::schema;

constexpr std::size_t kLongestReply = 20'000;

// Writes a byte at a time, at random among those that the rules allow.
class Walker {
 public:
  explicit Walker(const schema::Rules& rules) : rules_(rules) {
    for (int byte = 0; byte < 256; ++byte) {
      const bool is_common = byte > ' ' && byte < 0x7F && byte != '\\';
      (is_common ? common_ : rare_) += static_cast<char>(byte);
    }
  }

  // Nothing if it grows too long. After `patience` bytes, it closes whatever it can.
  std::optional<std::string> reply(std::size_t patience) {
    std::string text;
    for (readings_ = schema::before_text(); text.size() < kLongestReply;) {
      const bool is_whole = schema::is_whole(rules_, readings_);
      if (is_whole && one_in(2)) return text;
      const bool is_late = text.size() > patience && !one_in(8);
      const bool is_written = (is_late && write_one_of(R"(]}")", text)) || (one_in(3) && write_one_of(R"(",)", text)) ||
                              (one_in(8) && write_one_of("@.:/-_", text)) ||
                              (one_in(16) && write_one_of(rare_, text)) ||
                              (!is_late && !one_in(8) && write_one_of(",", text)) || write_one_of(common_, text) ||
                              write_one_of(rare_, text);
      if (is_written) continue;
      if (is_whole) return text;
      quire::fail(quire::Fault::internal, "a dead end after {}", text);
    }
    return std::nullopt;
  }

 private:
  bool one_in(unsigned count) { return random_() % count == 0; }

  bool write_one_of(std::string bytes, std::string& text) {
    while (!bytes.empty()) {
      std::swap(bytes[random_() % bytes.size()], bytes.back());
      schema::Readings next = schema::after_byte(rules_, readings_, bytes.back());
      if (!next.empty()) {
        readings_ = std::move(next);
        text += bytes.back();
        return true;
      }
      bytes.pop_back();
    }
    return false;
  }

  const schema::Rules& rules_;
  schema::Readings readings_;
  std::mt19937 random_{1};
  std::string common_;
  std::string rare_;
};

ordered_json try_schema(const std::string& line, int replies) {
  const ordered_json document = ordered_json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (document.is_discarded()) return {{"refusal", "it is not JSON"}};
  ordered_json result;
  try {
    const auto start = std::chrono::steady_clock::now();
    schema::Allowance allowance;
    const schema::Rules rules = schema::compile_schema(document, allowance);
    result["seconds"] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    result["replies"] = ordered_json::array();
    Walker walker(rules);
    for (int i = 0; i < replies; ++i) {
      if (const std::optional<std::string> text = walker.reply(/*patience=*/50 << i % 5))
        result["replies"].push_back(*text);
    }
  } catch (const quire::Error& error) {
    result[error.fault() == quire::Fault::internal ? "fault" : "refusal"] = error.what();
  }
  return result;
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: schema_walks REPLIES < SCHEMAS\n";
    return 2;
  }
  const int replies = std::stoi(arguments[1]);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << try_schema(line, replies).dump(-1, ' ', false, ordered_json::error_handler_t::replace) << std::endl;
  }
}
