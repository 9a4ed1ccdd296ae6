#include <stdexcept>

#include "fuzz/target.h"
#include "text/jinja/template.h"
#include "text/recorded.h"
#include "text/utf8.h"

namespace quire::fuzz {

std::vector<std::string> seeds() {
  std::vector<std::string> sources;
  for (const auto& example : testing::recorded("rendered.json")) sources.push_back(example["source"]);
  return sources;
}

void run(std::string_view input) {
  static const nlohmann::ordered_json variables = testing::recorded("variables.json");
  if (!text::is_valid_utf8(text::jinja::Template(input).render(variables))) throw std::logic_error("broken UTF-8");
}

}  // namespace quire::fuzz
