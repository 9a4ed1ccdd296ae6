#include "text/chat/chat_template.h"

#include <spdlog/spdlog.h>

#include "base/error.h"
#include "base/file.h"
#include "base/json_file.h"
#include "text/tokenizer/tokenizer_file.h"

namespace quire::text {
namespace {

constexpr std::string_view kPlainTemplate = R"({% for message in messages %}
{{ message.role | capitalize }}: {{ message.content | trim }}
{% endfor %}
{% if add_generation_prompt %}Assistant:{% endif %})";

// "chat_template" is one template, or a list of them with names. A file beside it takes precedence.
std::string template_named(std::string_view name, const std::filesystem::path& folder, const nlohmann::json& config) {
  const std::filesystem::path file = folder / "chat_template.jinja";
  if (std::filesystem::exists(file)) {
    const std::filesystem::path other = folder / "additional_chat_templates" / (std::string(name) + ".jinja");
    return read_file(std::filesystem::exists(other) ? other : file);
  }
  const nlohmann::json& templates = member_of(config, "chat_template");
  if (templates.is_string()) return templates;
  for (const nlohmann::json& entry : templates) {
    const nlohmann::json& source = member_of(entry, "template");
    if (member_of(entry, "name") == name && source.is_string()) return source;
  }
  if (name != "default") return template_named("default", folder, config);
  if (!templates.is_null()) reject("chat_template in {}/tokenizer_config.json has no default", folder.native());
  return {};
}

}  // namespace

ChatTemplate::Source::Source(std::string source) : text(std::move(source)) {
  try {
    parsed.emplace(text.empty() ? kPlainTemplate : text);
  } catch (const Error& error) {
    problem = error.what();
  }
}

ChatTemplate::ChatTemplate(const std::filesystem::path& folder) {
  const nlohmann::json config = read_json_if_present(folder / "tokenizer_config.json");
  for (const nlohmann::json& file : {read_json_if_present(folder / "special_tokens_map.json"), config}) {
    for (const auto& entry : file.items()) {
      const std::string spelling = configured_spelling(entry.value());
      if (entry.key().ends_with("_token") && !spelling.empty()) special_tokens_[entry.key()] = spelling;
    }
  }
  adopt(template_named("default", folder, config), template_named("tool_use", folder, config), folder);
}

ChatTemplate::ChatTemplate(std::string source, std::string source_for_tools,
                           std::map<std::string, std::string> special_tokens, const std::string& origin)
    : special_tokens_(std::move(special_tokens)) {
  adopt(std::move(source), std::move(source_for_tools), origin);
}

void ChatTemplate::adopt(std::string source, std::string source_for_tools, const std::string& origin) {
  default_ = Source(std::move(source));
  for_tools_ = source_for_tools.empty() ? default_ : Source(std::move(source_for_tools));
  is_plain_ = default_.text.empty();
  has_tools_ = shows_tools();
  if (!default_.parsed) spdlog::warn("{} cannot chat: in its template, {}", origin, default_.problem);
}

bool ChatTemplate::shows_tools() const {
  try {
    return render(nlohmann::ordered_json::parse(R"({
      "messages": [{"role": "user", "content": "Hello"}],
      "add_generation_prompt": true,
      "tools": [{"type": "function", "function": {"name": "probe_tool", "description": "A probe.",
                 "parameters": {"type": "object", "properties": {}, "required": []}}}]})"))
               .find("probe_tool") != std::string::npos;
  } catch (const Error&) {
    return false;
  }
}

std::string ChatTemplate::render(nlohmann::ordered_json variables) const {
  for (const auto& [name, spelling] : special_tokens_) variables[name] = spelling;
  variables.emplace("tools", nullptr);
  variables.emplace("documents", nullptr);
  const Source& source = variables["tools"].is_null() ? default_ : for_tools_;
  if (!source.parsed) reject("the model's chat template is not supported: {}", source.problem);
  try {
    return source.parsed->render(variables);
  } catch (const Error& error) {
    throw Error(Fault::invalid, fmt::format("the model's chat template fails on these messages: {}", error.what()),
                "messages");
  }
}

std::vector<std::string> ChatTemplate::stop_strings() const {
  if (!is_plain_) return {};
  return {"\nUser:", "\nAssistant:", "\nSystem:"};
}

bool ChatTemplate::mentions(std::string_view text) const { return for_tools_.text.find(text) != std::string::npos; }

std::string ChatTemplate::special_token(const std::string& name) const {
  const auto found = special_tokens_.find(name);
  return found == special_tokens_.end() ? std::string() : found->second;
}

}  // namespace quire::text
