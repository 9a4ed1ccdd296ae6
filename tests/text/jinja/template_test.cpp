#include "text/jinja/template.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "text/recorded.h"

namespace quire::text::jinja {
namespace {

using testing::repeated;

// Null for an error, as in the recordings.
nlohmann::ordered_json try_render(const std::string& source, const nlohmann::ordered_json& variables) {
  std::tm recording_day{.tm_hour = 12, .tm_mday = 15, .tm_mon = 5, .tm_year = 125};
  try {
    return Template(source).render(variables, std::mktime(&recording_day));
  } catch (const Error&) {
    return nullptr;
  }
}

std::uint32_t adler32(std::string_view text) {
  std::uint32_t low = 1;
  std::uint32_t high = 0;
  for (const unsigned char byte : text) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  return high << 16 | low;
}

std::string render_alone(const std::string& source) {
  return Template(source).render(nlohmann::ordered_json::object());
}

TEST(Template, EqualsJinja2) {
  const auto variables = testing::recorded("variables.json");
  for (const auto& example : testing::recorded("rendered.json")) {
    EXPECT_EQ(try_render(example["source"], variables).dump(), example["text"].dump()) << example["source"].dump();
  }
}

void expect_recorded_checksums(const std::filesystem::path& folder, const std::string& recording) {
  const auto conversations = testing::recorded("conversations.json");
  for (const auto& expected : testing::recorded(recording)) {
    const std::string name = expected["name"];
    for (std::size_t i = 0; i < conversations.size(); ++i) {
      auto result = try_render(read_file(folder / name), conversations[i]);
      if (result.is_string()) result = adler32(result.get<std::string>());
      EXPECT_EQ(result.dump(), expected["adler32"][i].dump()) << name << ", conversation " << i;
    }
  }
}

TEST(Template, EqualsJinja2OnWholeChatTemplates) {
  expect_recorded_checksums(testing::fixture("text/whole_templates"), "whole_templates/checksums.json");
}

TEST(Template, EqualsJinja2OnPublicChatTemplates) {
  const auto folder = testing::shared_file("corpus/templates");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent";
  expect_recorded_checksums(folder, "checksums.json");
  expect_recorded_checksums(testing::shared_file("corpus/families/templates"), "family_checksums.json");
}

TEST(Template, ReadsWindowsLineEnds) { EXPECT_EQ(render_alone("{% if true %}\r\na\r\n{% endif %}\r\nb\r\n"), "a\nb"); }

TEST(Template, ErrorsGiveTheLineAndTheCause) {
  EXPECT_ERROR(render_alone("\n\n{{ raise_exception('Roles must alternate') }}"), "line 3: Roles must alternate");
  EXPECT_ERROR(render_alone("\n{{ user.name }}"), "line 2: 'user' is undefined");
  EXPECT_ERROR(render_alone("{% include 'other' %}"), "'include' is not supported");
  EXPECT_ERROR(render_alone("{{ 1 | round }}"), "'round' is not supported");
}

TEST(Template, LimitsWorkOutputAndNesting) {
  const std::string growing = "{% set ns = namespace(x='x') %}{% for _ in range(999) %}{% set ns.x = ";
  EXPECT_ERROR(render_alone(growing + "ns.x + ns.x %}{% endfor %}"), "32 MiB");
  EXPECT_ERROR(render_alone(growing + "[ns.x] %}{% endfor %}"), "nests deeper");
  EXPECT_ERROR(render_alone("{% for a in range(99999) %}{{ range(99999)[0] }}{% endfor %}"), "steps");
  EXPECT_ERROR(render_alone("{{ range(10 ** 9) }}"), "range");
  EXPECT_ERROR(render_alone("{{ 2 ** 63 }}"), "overflows");
  EXPECT_ERROR(render_alone("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"), "recurses deeper");
  EXPECT_ERROR(render_alone("{{ " + repeated("(", 9999) + " }}"), "nests deeper");
  EXPECT_ERROR(render_alone(repeated("{% if 1 %}", 9999)), "nests deeper");
  EXPECT_ERROR(render_alone("{{ 1" + repeated("+1", 9999) + " }}"), "chains more");
  EXPECT_ERROR(render_alone("{% set a" + repeated("|trim", 9999) + " %}{% endset %}"), "chains more");
  EXPECT_ERROR(render_alone(std::string(2 << 20, 'x')), "1 MiB");
}

}  // namespace
}  // namespace quire::text::jinja
